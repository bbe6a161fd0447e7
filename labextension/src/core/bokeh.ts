/**
 * The part of BokehJS that we use, loaded on first use. It sets no global `Bokeh`.
 *
 * This is Bokeh's own bundle. In its separate modules, class fields undo what a model's
 * constructor has set up, so they serve for their types only.
 */
import bundle from '@bokeh/bokehjs/build/js/bokeh.esm.min.js';
import type * as documents from '@bokeh/bokehjs/build/js/lib/document';
import type * as embedding from '@bokeh/bokehjs/build/js/lib/embed';
import type * as allModels from '@bokeh/bokehjs/build/js/lib/models';

export type { JsonItem } from '@bokeh/bokehjs/build/js/lib/embed';
export type { ColumnDataSource, Plot, Text } from '@bokeh/bokehjs/build/js/lib/models';
export type { Glyph } from '@bokeh/bokehjs/build/js/lib/models/glyphs/glyph';
export type BokehDocument = documents.Document;

export const models = bundle.Models as typeof allModels;
export const { Document } = bundle.require('document') as typeof documents;
export const { embed_item: embed, add_document_standalone: showDocument } =
  bundle.embed as typeof embedding;
