import type { JupyterFrontEnd, JupyterFrontEndPlugin } from '@jupyterlab/application';
import { ICommandPalette } from '@jupyterlab/apputils';
import { PageConfig } from '@jupyterlab/coreutils';
import { IFileBrowserFactory } from '@jupyterlab/filebrowser';
import { INotebookTracker, NotebookActions, type NotebookPanel } from '@jupyterlab/notebook';
import type { Contents } from '@jupyterlab/services';
import { ITranslator } from '@jupyterlab/translation';
import { LabIcon } from '@jupyterlab/ui-components';

import { chosenLanguage, type Words, wordsIn } from '../core/words';
import { guardDrillDowns } from '../keyboard/keys';
import { setPanelSource } from './host';
import { mayBeCapture, openCapture, registerFileType } from './open-capture';
import { type Cell, profileCell } from './profile-cell';

const PROFILE_CELL = 'asc-notebook:profile-cell';
const OPEN_CAPTURE = 'asc-notebook:open-capture';
// eslint-disable-next-line no-restricted-syntax -- It is JupyterLab's own, which translates it.
const CATEGORY = 'Notebook Cell Operations';

const icon = new LabIcon({
  name: 'asc-notebook:timeline',
  svgstr:
    '<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24">' +
    '<path class="jp-icon3" fill="#616161" d="M2 4h20v4H2zM2 10h8v4H2zM12 10h8v4h-8zM4 16h4v4H4zM12 16h5v4h-5z"/></svg>'
});

function activate(
  app: JupyterFrontEnd,
  notebooks: INotebookTracker,
  browsers: IFileBrowserFactory | null,
  palette: ICommandPalette | null,
  translator: ITranslator | null
): void {
  setPanelSource(() => [
    ...(notebooks.currentWidget ? [notebooks.currentWidget] : []),
    ...notebooks.filter(() => true),
    // JupyterLab 3 gives no iterable here, and so its consoles show saved cards.
    ...Array.from(app.shell.widgets('main'))
  ]);
  guardDrillDowns();
  // An older JupyterLab loads us too, and can draw cards, but lacks what the commands need.
  if ('runCells' in NotebookActions) {
    // Our server extension sets these two options.
    const [asked, locale] = [
      PageConfig.getOption('ascNotebookLanguage'),
      PageConfig.getOption('ascNotebookLocale')
    ];
    const words = wordsIn(chosenLanguage(asked, translator?.languageCode ?? '', locale));
    registerFileType(app, words, icon);
    addCommands(app, words, notebooks, browsers);
    const category = translator?.load('jupyterlab').__(CATEGORY) ?? CATEGORY;
    palette?.addItem({ command: PROFILE_CELL, category });
  }
}

function addCommands(
  app: JupyterFrontEnd,
  words: Words,
  notebooks: INotebookTracker,
  browsers: IFileBrowserFactory | null
): void {
  const { tr } = words;
  /** A cell's menu is about the cell that was clicked, which need not be the active one. */
  const cellFor = ({ clicked }: { clicked?: unknown }): [NotebookPanel, Cell] | null => {
    const isCell = ({ classList }: HTMLElement): boolean => classList.contains('jp-Cell');
    const node = clicked ? app.contextMenuHitTest(isCell) : undefined;
    const panel = node
      ? notebooks.find(other => other.node.contains(node))
      : notebooks.currentWidget;
    const cell = clicked
      ? panel?.content.widgets.find(other => other.node === node)
      : panel?.content.activeCell;
    return panel && cell?.model.type === 'code' ? [panel, cell] : null;
  };
  app.commands.addCommand(PROFILE_CELL, {
    label: tr('Profile this cell'),
    caption: tr('Profile this cell'),
    icon,
    isEnabled: args => cellFor(args) !== null,
    execute: args => {
      const target = cellFor(args);
      return target && profileCell(words, ...target);
    }
  });
  notebooks.activeCellChanged.connect(() => app.commands.notifyCommandChanged(PROFILE_CELL));

  const chosen = (): Contents.IModel | undefined =>
    [...(browsers?.tracker.currentWidget?.selectedItems() ?? [])].find(mayBeCapture);
  app.commands.addCommand(OPEN_CAPTURE, {
    label: tr('Open in a notebook'),
    caption: tr('Load this capture with asc_notebook in a notebook beside it'),
    icon,
    isVisible: () => chosen() !== undefined,
    execute: () => {
      const capture = chosen();
      return capture && openCapture(app, words, capture.path);
    }
  });
}

const plugin: JupyterFrontEndPlugin<void> = {
  id: 'asc-notebook:commands',
  description: 'Profiles cells, opens captures, and links outputs to their Jupyter kernel.',
  autoStart: true,
  requires: [INotebookTracker],
  optional: [IFileBrowserFactory, ICommandPalette, ITranslator],
  activate
};

export default plugin;
