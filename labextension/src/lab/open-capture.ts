import type { JupyterFrontEnd } from '@jupyterlab/application';
import { NotebookActions, type NotebookPanel } from '@jupyterlab/notebook';
import type { Contents } from '@jupyterlab/services';

/** Any folder may hold a capture, and `load` says what is wrong with one that does not. */
export function mayBeCapture({ type, name }: Contents.IModel): boolean {
  return type === 'directory' || name.toLowerCase().endsWith('.npuprof');
}

/** Makes a notebook beside the capture, which loads and shows it. */
export async function openCapture(
  app: JupyterFrontEnd,
  { name, path }: Contents.IModel
): Promise<void> {
  const cwd = path.slice(0, path.length - name.length).replace(/\/$/, '');
  await app.serviceManager.ready;
  const kernelName = app.serviceManager.kernelspecs.specs?.default;
  const panel = (await app.commands.execute('notebook:create-new', {
    cwd,
    kernelName
  })) as NotebookPanel;
  await panel.context.ready;
  // A JSON string is a Python string too. The dot keeps a name such as `~x` literal.
  const source = `import asc_notebook as an\n\nprof = an.load(${JSON.stringify(`./${name}`)})\nprof`;
  panel.content.model?.cells.get(0).sharedModel.setSource(source);
  await panel.sessionContext.ready;
  await NotebookActions.runAll(panel.content, panel.sessionContext);
}
