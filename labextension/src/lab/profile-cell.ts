import { Notification } from '@jupyterlab/apputils';
import { NotebookActions, type NotebookPanel } from '@jupyterlab/notebook';

const MAGIC = '%%npuprof';
const LOAD = '%load_ext asc_notebook';
const LOAD_ONCE = `get_ipython().extension_manager.load_extension("asc_notebook")`;

/**
 * Puts the magic on top of the active cell and runs it. The change stays in the notebook, so that
 * it runs the same way next time and its lines have the numbers that the profile gives them.
 */
export async function profileCell(panel: NotebookPanel): Promise<void> {
  const { content: notebook, sessionContext } = panel;
  const cell = notebook.activeCell?.model.sharedModel;
  const source = cell?.getSource().trimStart() ?? '';
  const otherMagic = /^%%(?!npuprof\b)\S*/.exec(source)?.[0];
  if (!cell || !notebook.model || !source || otherMagic) {
    const why = otherMagic
      ? `it starts with ${otherMagic}, and a cell takes one cell magic`
      : 'it is empty';
    Notification.warning(`This cell cannot be profiled: ${why}.`, { autoClose: 8000 });
    return;
  }
  await sessionContext.ready;
  const kernel = sessionContext.session?.kernel;
  const reply = await kernel?.requestExecute({
    code: LOAD_ONCE,
    silent: true,
    stop_on_error: false
  }).done;
  if (reply?.content.status !== 'ok') {
    const cause = reply?.content.status === 'error' ? reply.content.evalue : 'no kernel is running';
    Notification.error(`asc_notebook could not be loaded: ${cause}`, { autoClose: false });
    return;
  }
  const { sharedModel } = notebook.model;
  if (!source.startsWith(MAGIC)) {
    cell.updateSource(0, 0, `${MAGIC}\n`);
  }
  const isLoading = (text: string): boolean => /^\s*%(re)?load_ext\s+asc_notebook\b/m.test(text);
  const above = sharedModel.cells.slice(0, sharedModel.cells.indexOf(cell));
  if (!above.some(other => other.cell_type === 'code' && isLoading(other.getSource()))) {
    sharedModel.insertCell(above.length, {
      cell_type: 'code',
      source: LOAD,
      metadata: { trusted: true }
    });
  }
  // The user may have moved on while the kernel was busy.
  notebook.activeCellIndex = sharedModel.cells.indexOf(cell);
  notebook.deselectAll();
  await NotebookActions.run(notebook, sessionContext);
}
