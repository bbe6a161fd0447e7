/** Any Bokeh figure that the kernel described. */
import type { BokehDocument, JsonItem, PlotView } from '../core/bokeh';
import { savedTables } from '../core/columns';
import type { Context, PanelView } from '../core/context';
import { element, note } from '../core/dom';
import { onThemeChange, whenVisible } from '../core/page';
import type { PlotPanel } from '../core/payload';
import { sentences } from '../core/words';
import { chooseRanks } from './rank-columns';

export function plotView(panel: PlotPanel, context: Context): PanelView {
  const target = element('div', 'asc-plot');
  const { tr } = context.words;
  const remark = note(sentences(panel.note, panel.ranks && tr('So does a click on its column.')));
  whenVisible(target, context.signal, () => {
    draw(panel, target, context).catch((error: unknown) => {
      remark.textContent = tr('{title} could not be drawn: {error}', {
        title: panel.title,
        error: String(error)
      });
    });
  });
  return { node: element('div', '', element('div', 'asc-title', panel.title), target, remark) };
}

async function draw(panel: PlotPanel, target: HTMLElement, context: Context): Promise<void> {
  const { signal, words } = context;
  const [{ embed }, tables] = await Promise.all([
    import('../core/bokeh'),
    savedTables(panel.sources)
  ]);
  const views = await embed(JSON.parse(panel.figure) as JsonItem, target);
  const bokehDocument = views.roots[0]?.model.document;
  if (!bokehDocument) {
    throw new Error(words.tr('the figure is empty'));
  }
  const takeDown = (): void => {
    views.clear();
    bokehDocument.clear();
  };
  if (signal.aborted) {
    takeDown();
    return;
  }
  signal.addEventListener('abort', takeDown);
  followTheme(bokehDocument, target);
  onThemeChange(signal, () => followTheme(bokehDocument, target));
  for (const [name, table] of Object.entries(tables)) {
    // An empty source may be one that the figure's own callbacks fill.
    if (table.length) {
      bokehDocument.get_model_by_name(name)?.setv({ data: table.columns });
    }
  }
  if (panel.ranks) {
    chooseRanks(words, target, views.roots[0] as PlotView, panel.ranks, rank =>
      context.openRank(rank)
    );
  }
  target.dataset.drawn = 'true';
}

/** A model tagged `ink:PROPERTY` takes the colour of the text around it. */
function followTheme(bokehDocument: BokehDocument, target: HTMLElement): void {
  const ink = getComputedStyle(target).color;
  for (const model of bokehDocument.all_models) {
    for (const tag of (model as { tags?: unknown[] }).tags ?? []) {
      if (ink && typeof tag === 'string' && tag.startsWith('ink:')) {
        model.setv({ [tag.slice('ink:'.length)]: ink });
      }
    }
  }
}
