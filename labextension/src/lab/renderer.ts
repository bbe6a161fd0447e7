import type { IRenderMime } from '@jupyterlab/rendermime-interfaces';
import { Widget } from '@lumino/widgets';

import { Card } from '../card';
import { MIME_TYPE, type Payload } from '../core/payload';
import { LabHost } from './host';

class CardRenderer extends Widget implements IRenderMime.IRenderer {
  private card: Card | null = null;

  renderModel(model: IRenderMime.IMimeModel): Promise<void> {
    this.card?.dispose();
    this.card = new Card(model.data[MIME_TYPE] as unknown as Payload, new LabHost(this.node));
    this.node.replaceChildren(this.card.node);
    return Promise.resolve();
  }

  dispose(): void {
    this.card?.dispose();
    super.dispose();
  }
}

const extension: IRenderMime.IExtension = {
  id: 'asc-notebook:renderer',
  description: 'Draws the results of asc_notebook.',
  rank: 0,
  dataType: 'json',
  // Bokeh's JSON can carry scripts, so an untrusted notebook shows the picture instead.
  rendererFactory: { safe: false, mimeTypes: [MIME_TYPE], createRenderer: () => new CardRenderer() }
};

export default extension;
