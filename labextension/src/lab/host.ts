/** Gives a card the kernel and the widget renderer of the notebook or console that shows it. */
import type { ISessionContext } from '@jupyterlab/apputils';
import type { NotebookPanel } from '@jupyterlab/notebook';
import type { Kernel } from '@jupyterlab/services';
import { Widget } from '@lumino/widgets';

import type { Channel, Host } from '../core/link';
import type { Words } from '../core/words';

const TARGET = 'asc_notebook';
const WIDGET_TYPE = 'application/vnd.jupyter.widget-view+json';

type Registry = NotebookPanel['content']['rendermime'];

/** A notebook panel or a console panel. */
interface Owner extends Widget {
  sessionContext?: ISessionContext;
  content?: { rendermime?: Registry };
  console?: { rendermime?: Registry };
}

let openPanels: () => Owner[] = () => [];

/** A renderer has no way to the application, so the application's plugin leaves one here. */
export function setPanelSource(source: () => Widget[]): void {
  openPanels = source;
}

export class LabHost implements Host {
  constructor(
    private readonly node: HTMLElement,
    private readonly words: Words
  ) {}

  connect(
    link: string,
    receive: Parameters<Host['connect']>[1],
    closed: () => void
  ): Channel | null {
    const kernel = this.owner()?.sessionContext?.session?.kernel;
    if (!kernel?.handleComms || kernel.isDisposed || kernel.status === 'dead') {
      return null;
    }
    const comm = kernel.createComm(TARGET);
    let isOpen = true;
    const lost = (): void => {
      isOpen = false;
      closed();
    };
    const onStatus = (_: unknown, status: Kernel.Status): void => {
      if (['restarting', 'autorestarting', 'terminating', 'dead'].includes(status)) {
        lost();
      }
    };
    kernel.statusChanged.connect(onStatus);
    kernel.disposed.connect(lost);
    comm.onClose = lost;
    comm.onMsg = ({ content, buffers = [] }) => receive(content.data, buffers.map(bytesOf));
    comm.open({ link });
    return {
      send(message) {
        if (comm.isDisposed) {
          lost();
        } else {
          comm.send(message as Parameters<Kernel.IComm['send']>[0]);
        }
      },
      close() {
        kernel.statusChanged.disconnect(onStatus);
        kernel.disposed.disconnect(lost);
        if (isOpen && !comm.isDisposed && !kernel.isDisposed) {
          comm.close();
        }
      }
    };
  }

  async showWidget(modelId: string, target: HTMLElement): Promise<() => void> {
    const owner = this.owner();
    const registry = owner?.content?.rendermime ?? owner?.console?.rendermime;
    if (!registry?.mimeTypes.includes(WIDGET_TYPE)) {
      throw new Error(this.words.tr('jupyterlab_widgets is not installed.'));
    }
    const renderer = registry.createRenderer(WIDGET_TYPE);
    const view = { model_id: modelId, version_major: 2, version_minor: 0 };
    await renderer.renderModel(
      registry.createModel({ data: { [WIDGET_TYPE]: view }, trusted: true })
    );
    Widget.attach(renderer, target);
    return () => {
      // Lumino refuses to detach a widget whose output has already left the page.
      if (!renderer.node.isConnected) {
        document.body.append(renderer.node);
      }
      renderer.dispose();
    };
  }

  /** An output in a view of its own lies in no panel; the link's name keeps a wrong guess harmless. */
  private owner(): Owner | undefined {
    const panels = openPanels().filter(panel => panel.sessionContext);
    return panels.find(panel => panel.node.contains(this.node)) ?? panels[0];
  }
}

function bytesOf(buffer: ArrayBuffer | ArrayBufferView): Uint8Array {
  return ArrayBuffer.isView(buffer)
    ? new Uint8Array(buffer.buffer, buffer.byteOffset, buffer.byteLength)
    : new Uint8Array(buffer);
}
