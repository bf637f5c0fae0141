import pytest

from truffle_magic.models.local.files import matching, models_among

FILES = [
    "README.md",
    "m-Q4_K_M.gguf",
    "m-Q4_K_S.gguf",
    "m-UD-Q4_K_XL.gguf",
    "m.f16.gguf",
    "m-BF16.gguf",
    "mmproj-F16.gguf",
    "Q8_0/m-Q8_0-00002-of-00002.gguf",
    "Q8_0/m-Q8_0-00001-of-00002.gguf",
    "m-Q6_K-00001-of-00002.gguf",
]


@pytest.mark.parametrize(
    ("selector", "names"),
    [
        ("", ["m-Q4_K_M.gguf"]),
        ("q4_k_s", ["m-Q4_K_S.gguf"]),
        ("Q4_K_XL", ["m-UD-Q4_K_XL.gguf"]),
        ("F16", ["m.f16.gguf"]),
        ("m-BF16.gguf", ["m-BF16.gguf"]),
        ("Q8_0", ["Q8_0/m-Q8_0.gguf"]),
        ("Q8_0/m-Q8_0-00001-of-00002.gguf", ["Q8_0/m-Q8_0.gguf"]),
        ("Q4_K", []),
        ("Q6_K", []),
        ("(.*", []),
    ],
)
def test_a_selector_picks_a_whole_model_by_quantisation_or_file(selector, names):
    assert matching(models_among(FILES), selector) == names


def test_without_the_usual_quantisation_every_model_is_a_candidate():
    assert matching(models_among(["a.gguf", "mmproj-a.gguf"]), "") == ["a.gguf"]
    assert matching(models_among(["a.gguf", "b.gguf"]), "") == ["a.gguf", "b.gguf"]
