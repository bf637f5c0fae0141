/** Each update draws an output anew, at its end. This keeps the place of someone reading above. */

const BOX = ".truffle-tail";

export function keepScrollPositions(notebook: HTMLElement): void {
  const held = new WeakMap<Element, MutationObserver>();
  const span = (box: Element) => box.scrollHeight - box.clientHeight;

  const remember = ({ target: box }: Event) => {
    if (!(box instanceof Element) || !box.matches(BOX)) return;
    const output = box.closest(".jp-OutputArea-child");
    if (!output || output.querySelectorAll(BOX).length > 1) return;
    held.get(output)?.disconnect();
    held.delete(output);
    if (box.scrollTop > -2) return; // A reversed column counts up to 0 at its end.
    const fromTop = span(box) + box.scrollTop;
    const observer = new MutationObserver(() => {
      const redrawn = output.querySelector(BOX);
      if (redrawn) redrawn.scrollTop = fromTop - span(redrawn);
    });
    observer.observe(output, { childList: true, subtree: true });
    held.set(output, observer);
  };
  notebook.addEventListener("scroll", remember, { capture: true, passive: true });
}
