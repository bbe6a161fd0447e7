import type { JupyterFrontEnd, JupyterFrontEndPlugin } from '@jupyterlab/application';
import { ICommandPalette } from '@jupyterlab/apputils';
import { IFileBrowserFactory } from '@jupyterlab/filebrowser';
import { INotebookTracker, NotebookActions, type NotebookPanel } from '@jupyterlab/notebook';
import type { Contents } from '@jupyterlab/services';
import { LabIcon } from '@jupyterlab/ui-components';

import { guardDrillDowns } from '../keyboard/keys';
import { setPanelSource } from './host';
import { mayBeCapture, openCapture, registerFileType } from './open-capture';
import { type Cell, profileCell } from './profile-cell';

const PROFILE_CELL = 'asc-notebook:profile-cell';
const OPEN_CAPTURE = 'asc-notebook:open-capture';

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
  palette: ICommandPalette | null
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
    registerFileType(app, icon);
    addCommands(app, notebooks, browsers, palette);
  }
}

function addCommands(
  app: JupyterFrontEnd,
  notebooks: INotebookTracker,
  browsers: IFileBrowserFactory | null,
  palette: ICommandPalette | null
): void {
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
    label: 'Profile this cell',
    caption: 'Profile this cell',
    icon,
    isEnabled: args => cellFor(args) !== null,
    execute: args => {
      const target = cellFor(args);
      return target && profileCell(...target);
    }
  });
  notebooks.activeCellChanged.connect(() => app.commands.notifyCommandChanged(PROFILE_CELL));
  palette?.addItem({ command: PROFILE_CELL, category: 'Notebook Cell Operations' });

  const chosen = (): Contents.IModel | undefined =>
    [...(browsers?.tracker.currentWidget?.selectedItems() ?? [])].find(mayBeCapture);
  app.commands.addCommand(OPEN_CAPTURE, {
    label: 'Open in a notebook',
    caption: 'Load this capture with asc_notebook in a notebook beside it',
    icon,
    isVisible: () => chosen() !== undefined,
    execute: () => {
      const capture = chosen();
      return capture && openCapture(app, capture.path);
    }
  });
}

const plugin: JupyterFrontEndPlugin<void> = {
  id: 'asc-notebook:commands',
  description: 'Profiles cells, opens captures, and links outputs to their Jupyter kernel.',
  autoStart: true,
  requires: [INotebookTracker],
  optional: [IFileBrowserFactory, ICommandPalette],
  activate
};

export default plugin;
