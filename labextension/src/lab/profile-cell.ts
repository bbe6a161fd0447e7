import { Notification } from '@jupyterlab/apputils';
import { NotebookActions, type NotebookPanel } from '@jupyterlab/notebook';

import type { Words } from '../core/words';

export type Cell = NotebookPanel['content']['widgets'][number];

const MAGIC = '%%npuprof';
const LOAD = '%load_ext asc_notebook';
const LOAD_ONCE = `get_ipython().extension_manager.load_extension("asc_notebook")`;

const underWay = new WeakSet<Cell>();

/**
 * Puts the magic on top of a cell and runs it. The change stays in the notebook, so that it runs
 * the same way next time and its lines have the numbers that the profile gives them.
 */
export async function profileCell(words: Words, panel: NotebookPanel, cell: Cell): Promise<void> {
  // A second click must not run a training step again.
  if (underWay.has(cell) || !canBeProfiled(words, cell)) {
    return;
  }
  underWay.add(cell);
  try {
    // While a busy kernel keeps us waiting, the user may edit or delete the cell.
    if ((await loadExtension(words, panel)) && !cell.isDisposed && canBeProfiled(words, cell)) {
      addMagics(panel, cell);
      await run(panel, cell);
    }
  } finally {
    underWay.delete(cell);
  }
}

function canBeProfiled({ tr }: Words, cell: Cell): boolean {
  const source = cell.model.sharedModel.getSource().trimStart();
  const otherMagic = /^%%(?!npuprof\b)\S*/.exec(source)?.[0];
  if (source && !otherMagic) {
    return true;
  }
  const text = otherMagic
    ? tr(
        'This cell cannot be profiled: it starts with {magic}. If that magic runs Python, write %%npuprof on the line below it.',
        { magic: otherMagic }
      )
    : tr('This cell cannot be profiled: it is empty.');
  Notification.warning(text, { autoClose: 8000 });
  return false;
}

async function loadExtension({ tr }: Words, { sessionContext }: NotebookPanel): Promise<boolean> {
  await sessionContext.ready;
  const kernel = sessionContext.session?.kernel;
  const reply = await kernel?.requestExecute({
    code: LOAD_ONCE,
    silent: true,
    stop_on_error: false
  }).done;
  if (reply?.content.status !== 'ok') {
    const text =
      reply?.content.status === 'error'
        ? tr('asc_notebook could not be loaded: {error}', { error: reply.content.evalue })
        : tr('asc_notebook could not be loaded: no Jupyter kernel is running');
    Notification.error(text, { autoClose: false });
  }
  return reply?.content.status === 'ok';
}

function addMagics({ content: notebook }: NotebookPanel, cell: Cell): void {
  const { sharedModel } = cell.model;
  if (!sharedModel.getSource().trimStart().startsWith(MAGIC)) {
    sharedModel.updateSource(0, 0, `${MAGIC}\n`);
  }
  const isLoading = ({ model }: Cell): boolean =>
    model.type === 'code' &&
    /^\s*%(re)?load_ext\s+asc_notebook\b/m.test(model.sharedModel.getSource());
  const at = notebook.widgets.indexOf(cell);
  if (!notebook.widgets.slice(0, at).some(isLoading)) {
    const loader = { cell_type: 'code', source: LOAD, metadata: { trusted: true } };
    notebook.model?.sharedModel.insertCell(at, loader);
  }
}

function run({ content: notebook, sessionContext }: NotebookPanel, cell: Cell): Promise<boolean> {
  const isTypingElsewhere = notebook.mode === 'edit' && notebook.activeCell !== cell;
  const done = NotebookActions.runCells(notebook, [cell], sessionContext);
  // Running leaves edit mode, and the letters that the user is typing would become commands.
  if (isTypingElsewhere) {
    notebook.mode = 'edit';
  }
  return done;
}
