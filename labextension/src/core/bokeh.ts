/**
 * The part of BokehJS that we use, loaded on first use. It sets no global `Bokeh`.
 *
 * Outputs carry it with them, so it has only the models that are listed here. scripts/bundle.mjs
 * compiles it, for the extension too.
 */
import { register_models } from '@bokeh/bokehjs/build/js/lib/base';
import * as boxes from '@bokeh/bokehjs/build/js/lib/models/annotations/box_annotation';
import { Legend } from '@bokeh/bokehjs/build/js/lib/models/annotations/legend';
import { LegendItem } from '@bokeh/bokehjs/build/js/lib/models/annotations/legend_item';
import { Title } from '@bokeh/bokehjs/build/js/lib/models/annotations/title';
import { AreaVisuals } from '@bokeh/bokehjs/build/js/lib/models/annotations/area_visuals';
import * as axes from '@bokeh/bokehjs/build/js/lib/models/axes';
import { CustomJS } from '@bokeh/bokehjs/build/js/lib/models/callbacks/customjs';
import { AllIndices } from '@bokeh/bokehjs/build/js/lib/models/filters/all_indices';
import * as formatters from '@bokeh/bokehjs/build/js/lib/models/formatters';
import * as glyphs from '@bokeh/bokehjs/build/js/lib/models/glyphs';
import { Grid } from '@bokeh/bokehjs/build/js/lib/models/grids/grid';
import { Column } from '@bokeh/bokehjs/build/js/lib/models/layouts/column';
import { Figure } from '@bokeh/bokehjs/build/js/lib/models/plots/figure';
import { Plot } from '@bokeh/bokehjs/build/js/lib/models/plots/plot';
import * as policies from '@bokeh/bokehjs/build/js/lib/models/policies';
import * as ranges from '@bokeh/bokehjs/build/js/lib/models/ranges';
import { GlyphRenderer } from '@bokeh/bokehjs/build/js/lib/models/renderers/glyph_renderer';
import * as scales from '@bokeh/bokehjs/build/js/lib/models/scales';
import * as selections from '@bokeh/bokehjs/build/js/lib/models/selections';
import { CDSView } from '@bokeh/bokehjs/build/js/lib/models/sources/cds_view';
import { ColumnDataSource } from '@bokeh/bokehjs/build/js/lib/models/sources/column_data_source';
import * as tickers from '@bokeh/bokehjs/build/js/lib/models/tickers';
import { ResetTool } from '@bokeh/bokehjs/build/js/lib/models/tools/actions/reset_tool';
import { BoxZoomTool } from '@bokeh/bokehjs/build/js/lib/models/tools/gestures/box_zoom_tool';
import { PanTool } from '@bokeh/bokehjs/build/js/lib/models/tools/gestures/pan_tool';
import { WheelZoomTool } from '@bokeh/bokehjs/build/js/lib/models/tools/gestures/wheel_zoom_tool';
import { HoverTool } from '@bokeh/bokehjs/build/js/lib/models/tools/inspectors/hover_tool';
import { Toolbar } from '@bokeh/bokehjs/build/js/lib/models/tools/toolbar';
import { Notifications } from '@bokeh/bokehjs/build/js/lib/models/ui/notifications';

export { type Document as BokehDocument, Document } from '@bokeh/bokehjs/build/js/lib/document';
export {
  add_document_standalone as showDocument,
  embed_item as embed,
  type JsonItem
} from '@bokeh/bokehjs/build/js/lib/embed';
export type { Text } from '@bokeh/bokehjs/build/js/lib/models/glyphs';
export type { Glyph } from '@bokeh/bokehjs/build/js/lib/models/glyphs/glyph';
export type { PlotView } from '@bokeh/bokehjs/build/js/lib/models/plots/plot_canvas';
export type { ColumnDataSource, Plot };

export const models = {
  ...{ ...glyphs, ...ranges, ...scales, ...axes, ...tickers, ...formatters, ...policies },
  ...{ Plot, Figure, Column, Grid, Title, Legend, LegendItem, ...boxes, AreaVisuals },
  ...{ GlyphRenderer, ColumnDataSource, CDSView, AllIndices, ...selections },
  ...{ Toolbar, HoverTool, PanTool, BoxZoomTool, WheelZoomTool, ResetTool },
  ...{ CustomJS, Notifications }
};

register_models(models);
