import type { IRenderMime } from '@jupyterlab/rendermime-interfaces';
import { Widget } from '@lumino/widgets';

import { Card } from '../card';
import { unpackText } from '../core/packing';
import { MIME_TYPE, type Payload } from '../core/payload';
import { wordsIn } from '../core/words';
import { LabHost } from './host';

/** A large output has room for its full payload only once, and keeps that in its HTML. */
async function fullestPayload({ data }: IRenderMime.IMimeModel): Promise<Payload> {
  const html = data['text/html'];
  const packed = typeof html === 'string' && / data-asc-payload="([^"]+)"/.exec(html)?.[1];
  return (packed ? JSON.parse(await unpackText(packed)) : data[MIME_TYPE]) as Payload;
}

class CardRenderer extends Widget implements IRenderMime.IRenderer {
  private card: Card | null = null;

  async renderModel(model: IRenderMime.IMimeModel): Promise<void> {
    const payload = await fullestPayload(model);
    if (!this.isDisposed) {
      this.card?.dispose();
      this.card = new Card(payload, new LabHost(this.node, wordsIn(payload.language)));
      this.node.replaceChildren(this.card.node);
    }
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
  // Bokeh's JSON can carry scripts, so an untrusted notebook shows the still copy instead.
  rendererFactory: { safe: false, mimeTypes: [MIME_TYPE], createRenderer: () => new CardRenderer() }
};

export default extension;
