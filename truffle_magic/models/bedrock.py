"""Bedrock's provider, with boto3's own retries off. pydantic-ai has no setting for that."""

import os

from pydantic_ai.exceptions import UserError
from pydantic_ai.providers.bedrock import BedrockProvider

from truffle_magic.core.errors import TruffleError


def provider() -> BedrockProvider:
    try:
        bedrock = BedrockProvider()
    except UserError:
        # SageMaker and Lambda set this one, which boto3 does not read.
        if not (region := os.environ.get("AWS_REGION")):
            raise TruffleError(
                "Bedrock needs a region. Set AWS_DEFAULT_REGION, such as us-east-1."
            ) from None
        bedrock = BedrockProvider(region_name=region)
    # The first answer to this event decides.
    bedrock.client.meta.events.register_first("needs-retry.bedrock-runtime", lambda **_: False)
    return bedrock
