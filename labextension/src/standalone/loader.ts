/**
 * The script in an output's HTML. It unpacks the code and the payload that lie beside it, and
 * replaces the still copy with the card. See asc_notebook/views/html/embedding.py.
 *
 * Front ends run a script from different places, so it searches the page instead of its siblings.
 */
import { unpackText } from '../core/packing';
import type { Payload } from '../core/payload';
import type * as Standalone from '.';

type Runtime = Promise<typeof Standalone>;

// Outputs with the same code share one running copy, which outlives the cell that brought it.
const page = window as { ascNotebookRuntimes?: Map<string, Runtime> };
const runtimes = (page.ascNotebookRuntimes ??= new Map<string, Runtime>());

async function start(packed: string): Runtime {
  const code = `${await unpackText(packed)};return ascNotebook`;
  // eslint-disable-next-line @typescript-eslint/no-implied-eval -- The code arrives as text.
  return (new Function(code) as () => typeof Standalone)();
}

async function draw(output: Element, code: string, payload: string): Promise<void> {
  const runtime = runtimes.get(code) ?? start(code);
  runtimes.set(code, runtime);
  (await runtime).show(output, JSON.parse(await unpackText(payload)) as Payload);
}

for (const holder of document.querySelectorAll<HTMLElement>('.asc-output > [data-asc-code]')) {
  const { ascCode = '', ascPayload = '', ascFailure = '' } = holder.dataset;
  delete holder.dataset.ascCode;
  draw(holder.parentElement ?? holder, ascCode, ascPayload).catch((error: unknown) => {
    holder.textContent = `${ascFailure} ${String(error)}`;
  });
}
