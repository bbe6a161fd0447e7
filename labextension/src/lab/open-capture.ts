/** Shows a capture in a notebook beside it, which is made once and found again later. */
import type { JupyterFrontEnd } from '@jupyterlab/application';
import { Notification } from '@jupyterlab/apputils';
import {
  ABCWidgetFactory,
  Base64ModelFactory,
  type DocumentRegistry,
  DocumentWidget
} from '@jupyterlab/docregistry';
import { NotebookActions, type NotebookPanel } from '@jupyterlab/notebook';
import type { Contents } from '@jupyterlab/services';
import { type LabIcon, Toolbar } from '@jupyterlab/ui-components';
import { Widget } from '@lumino/widgets';

import type { Words } from '../core/words';

const FILE_TYPE = 'npuprof';
const FACTORY = 'Profile';
const SUFFIX = '.view.ipynb';

// `msprof op` names its folders and files so. With several launches, a table's name has a time.
const KERNEL_FOLDER = /(^|\/)OPPROF_/;
const KERNEL_TABLES = [
  'OpBasicInfo',
  'PipeUtilization',
  'ArithmeticUtilization',
  'Memory(L0|UB)?',
  'L2Cache',
  'ResourceConflictRatio',
  '.+_(instr|code)_exe'
];
const KERNEL_FILE = RegExp(`^((${KERNEL_TABLES.join('|')})(_\\d+)?\\.csv|visualize_data\\.bin)$`);
// `load_snapshot` refuses any other pickle, and runs nothing in it.
const SNAPSHOT_FILE = /\.(pickle|pkl)(\.(gz|bz2|xz))?$/i;

const underWay = new Set<string>();

/** Any folder may hold a capture, and `load` says what is wrong with one that does not. */
export function mayBeCapture({ type, name }: Contents.IModel): boolean {
  return (
    type === 'directory' || isSaved(name) || KERNEL_FILE.test(name) || SNAPSHOT_FILE.test(name)
  );
}

function isSaved(name: string): boolean {
  return name.toLowerCase().endsWith('.npuprof');
}

/** Where this misses the output of `msprof op`, `load` says to call `load_kernel`. */
async function isKernel(contents: Contents.IManager, path: string, name: string): Promise<boolean> {
  if (isSaved(name) || SNAPSHOT_FILE.test(name)) {
    return false;
  }
  if (KERNEL_FILE.test(name) || KERNEL_FOLDER.test(contents.localPath(path))) {
    return true;
  }
  const entries = (await contents.get(path)).content as Contents.IModel[];
  const folders = entries.filter(({ type }) => type === 'directory');
  return (
    entries.some(entry => KERNEL_FILE.test(entry.name)) ||
    (folders.length > 0 && folders.every(folder => KERNEL_FOLDER.test(folder.name)))
  );
}

export async function openCapture(
  app: JupyterFrontEnd,
  { tr }: Words,
  path: string
): Promise<void> {
  if (underWay.has(path)) {
    return;
  }
  underWay.add(path);
  const { contents } = app.serviceManager;
  const name = contents.localPath(path).split('/').pop() ?? '';
  // A folder that cannot be listed is left to `load`, which says why.
  const ofKernel = await isKernel(contents, path, name).catch(() => false);
  const ofProfile = ofKernel ? ['kernel', 'load_kernel'] : ['prof', 'load'];
  const [result, load] = SNAPSHOT_FILE.test(name) ? ['snapshot', 'load_snapshot'] : ofProfile;
  // A JSON string is a Python string too. The dot keeps a name such as `~x` literal.
  const call = `an.${load}(${JSON.stringify(`./${name}`)})`;
  // eslint-disable-next-line no-restricted-syntax -- It is Python.
  const source = `import asc_notebook as an\n\n${result} = ${call}\n${result}`;
  let panel: NotebookPanel;
  try {
    await makeNotebook(app, path.slice(0, -name.length), name + SUFFIX, source);
    const opening = { path: path + SUFFIX, factory: 'Notebook' };
    panel = (await app.commands.execute('docmanager:open', opening)) as NotebookPanel;
  } catch (error) {
    const text = tr(
      'No notebook could be opened beside {name}. Give its path to asc_notebook.{load}() in a notebook elsewhere. {error}',
      { name, load, error: String(error) }
    );
    Notification.error(text, { autoClose: false });
    return;
  } finally {
    underWay.delete(path);
  }
  await panel.context.ready;
  await panel.sessionContext.ready;
  // The capture may have changed since, but what the user wrote is not ours to run.
  const ours = panel.content.widgets.find(cell => cell.model.sharedModel.getSource() === source);
  if (ours) {
    await NotebookActions.runCells(panel.content, [ours], panel.sessionContext);
  }
}

/** `folder` is what stands before a name in a path. A notebook that exists is left as it is. */
async function makeNotebook(
  { serviceManager }: JupyterFrontEnd,
  folder: string,
  name: string,
  source: string
): Promise<void> {
  await serviceManager.ready;
  const { contents, kernelspecs } = serviceManager;
  const path = folder.replace(/\/$/, '');
  const listing = (await contents.get(path)).content as Contents.IModel[];
  if (listing.some(entry => entry.name === name)) {
    return;
  }
  const spec = kernelspecs.specs?.kernelspecs[kernelspecs.specs.default];
  const cell = { cell_type: 'code', id: 'load', source, outputs: [], execution_count: null };
  const content = {
    nbformat: 4,
    nbformat_minor: 5,
    metadata: { kernelspec: spec && { name: spec.name, display_name: spec.display_name } },
    cells: [{ ...cell, metadata: { trusted: true } }]
  };
  // Saving would overwrite a file that the listing did not show, but renaming refuses to.
  const draft = await contents.newUntitled({ path, type: 'notebook' });
  try {
    await contents.save(draft.path, { type: 'notebook', format: 'json', content });
    await contents.rename(draft.path, folder + name);
  } catch (error) {
    await contents.delete(draft.path);
    throw error;
  }
}

/** Without a format, JupyterLab does not fetch a file's content. */
class UnreadModelFactory extends Base64ModelFactory {
  get name(): string {
    return FILE_TYPE;
  }

  get fileFormat(): Contents.FileFormat {
    return null;
  }
}

/** JupyterLab opens a file only as a document, so this one hands over to the notebook. */
class HandOverFactory extends ABCWidgetFactory<DocumentWidget> {
  constructor(
    private readonly app: JupyterFrontEnd,
    private readonly words: Words
  ) {
    const types = [FILE_TYPE];
    const label = words.trIn('file type', 'Profile');
    super({ name: FACTORY, label, modelName: FILE_TYPE, fileTypes: types, defaultFor: types });
  }

  protected createNewWidget(context: DocumentRegistry.Context): DocumentWidget {
    // The default toolbar would go on arranging itself after it is gone.
    const widget = new DocumentWidget({ context, content: new Widget(), toolbar: new Toolbar() });
    void openCapture(this.app, this.words, context.path);
    // A document that got ready would be copied to a checkpoint, and could be saved over the file.
    queueMicrotask(() => widget.dispose());
    return widget;
  }
}

/** Makes a double click open a `.npuprof` file. */
export function registerFileType(app: JupyterFrontEnd, words: Words, icon: LabIcon): void {
  const { docRegistry } = app;
  docRegistry.addFileType({
    name: FILE_TYPE,
    displayName: words.trIn('file type', 'Profile'),
    extensions: ['.npuprof'],
    fileFormat: 'base64',
    icon
  });
  docRegistry.addModelFactory(new UnreadModelFactory());
  docRegistry.addWidgetFactory(new HandOverFactory(app, words));
}
