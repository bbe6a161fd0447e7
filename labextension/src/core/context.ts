/** How the panels of one card reach the kernel and one another. */
import { element } from './dom';
import type { Focus, Host, Link } from './link';
import type { Side } from './saved-calls';
import type { Viewport } from '../timeline/viewport';
import type { Words } from './words';

export interface PanelView {
  node: HTMLElement;
  /** Called when the panel's tab has come to the front. */
  shown?(): void;
  showStretch?(startNs: number, endNs: number): void;
  showSelection?(): void;
  showLine?(file: string, line: number): void;
}

export type Destination = 'time' | 'operators' | 'lines';

export interface Context {
  /** Aborted when the card is taken down. */
  signal: AbortSignal;
  host: Host | null;
  link: Link;
  words: Words;
  /** Panels on the same time axis zoom together. */
  viewports: Map<string, Viewport>;
  /** The saved drill-down's tables. A view on its own and an output of 0.1.0 have none. */
  savedCalls(): Promise<Side[]>;
  has(destination: Destination): boolean;
  go(destination: Destination): Promise<PanelView | undefined>;
  /** Shows a rank's own card, if this card is about a job. */
  openRank(rank: number): void;
}

/** What stands in for the Jupyter kernel where a card can never ask one. */
type Instead = 'select' | 'explore' | 'path' | 'extension';
type Asker = Pick<Context, 'link' | 'words'>;

/** How to get what only a Jupyter kernel can give. It fills a message's `{remedy}`. */
export function remedy({ link, words: { tr } }: Asker, instead: Instead = 'select'): string {
  const ways = {
    select: tr('show a part with prof.select(…) in a notebook'),
    explore: tr('use prof.explore() in a notebook'),
    path: tr('use prof.timeline(critical_path=STEP) in a notebook'),
    extension: tr('run the cell in JupyterLab with the asc-notebook extension')
  };
  return link.hasHost ? tr('run the cell again') : ways[link.isOfProfile ? instead : 'extension'];
}

/** Says when the Jupyter kernel is slow or failing, and says `snapshot` when it is absent. */
export function linkStatus({ link, words: { tr } }: Asker, snapshot: string): HTMLElement {
  const node = element('span', 'asc-status');
  const texts = { unknown: '', live: '', waiting: tr('Waiting for the Jupyter kernel…'), snapshot };
  const update = (): void => {
    node.textContent = link.error
      ? tr('The Jupyter kernel could not answer. {error}', { error: link.error })
      : texts[link.status];
    node.dataset.status = link.status;
  };
  link.listen(update);
  update();
  return node;
}

/** Points the drill-down, live or saved, at something. The tab in front stays there. */
export function setFocus(context: Context, focus: Focus): Promise<void> {
  return context.link.point(focus);
}

/** Points the drill-down at something, and brings it to the front. */
export function drillDown(context: Context, focus: object): void {
  void setFocus(context, focus as Focus);
  void context.go('operators');
}
