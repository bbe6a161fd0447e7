/** Draws one output. Nothing here or below needs JupyterLab: only `lab/` does. */
import { adviceList, firstAdvice, type Ways } from './panels/advice';
import { type Context, type Destination, linkStatus, type PanelView, remedy } from './core/context';
import { button, element, fill, prose } from './core/dom';
import { hasFocus } from './keyboard/focus';
import { flameView } from './panels/flame';
import { graphView } from './panels/graph';
import { guardKeys, rove } from './keyboard/keys';
import { linesView } from './panels/lines';
import { type Host, Link } from './core/link';
import { operatorsView } from './panels/operators';
import { overviewNodes } from './panels/overview';
import { type Finding, NEWEST_VERSION, type Panel, type Payload } from './core/payload';
import { plotView } from './panels/plot';
import { RankCards } from './panels/ranks';
import { savedSides, type Side } from './core/saved-calls';
import { tableNodes } from './core/table';
import { sentences, spaced, type Words, wordsIn } from './core/words';
import { timeView } from './timeline/panel';
import type { Viewport } from './timeline/viewport';

interface Tab {
  kind: string;
  label: HTMLButtonElement;
  body: HTMLElement;
  make: () => Promise<PanelView> | PanelView;
  view?: Promise<PanelView | undefined>;
}

export class Card {
  readonly node = element('div', 'asc-card');
  private readonly ending = new AbortController();
  private readonly links = new Map<string | null, Link>();
  private readonly viewports = new Map<string, Viewport>();
  private readonly tabs: Tab[] = [];
  private readonly words: Words;
  private rankCards?: RankCards;
  private sides?: Promise<Side[]>;
  private stopAt?: (tab: HTMLElement) => void;

  constructor(
    private readonly payload: Payload,
    private readonly host: Host | null = null
  ) {
    const words = (this.words = wordsIn(payload.language, payload.row_words));
    this.node.lang = words.tag;
    if (payload.version > NEWEST_VERSION) {
      this.node.append(element('div', 'asc-notice asc-notice-warning', this.tooNew));
      return;
    }
    guardKeys(this.node);
    const { overview, panels, tabbed } = payload;
    for (const panel of panels) {
      this.addTab(panel.kind, panel.title, () => this.fullestView(panel));
    }
    const ofJob = panels.find(panel => panel.job);
    if (ofJob?.job) {
      const draw = (card: Payload): Card => new Card({ ...card, language: payload.language }, host);
      this.rankCards = new RankCards(ofJob.job, payload.cards, this.linkOf(ofJob), words, draw);
    }
    this.node.append(...(overview ? overviewNodes(overview) : []));
    this.addAdvice(overview?.findings ?? []);
    if (tabbed) {
      this.node.append(this.tabList());
    }
    this.node.append(...this.tabs.map(tab => tab.body), this.rankCards?.node ?? '');
    // A capture that has no timeline opens on the first tab that has something to show.
    const first = this.tabs.filter(tab => tab.kind !== 'note').slice(0, 1);
    for (const tab of tabbed ? (first.length ? first : this.tabs.slice(0, 1)) : this.tabs) {
      void this.show(tab);
    }
  }

  dispose(): void {
    this.ending.abort();
    this.rankCards?.dispose();
    this.links.forEach(link => link.close());
  }

  private get tooNew(): string {
    return this.words.tr('A newer asc_notebook made this output. Upgrade the package to see it.');
  }

  private addTab(kind: string, title: string, make: Tab['make']): Tab {
    const label = button('asc-tab', title, () => this.show(tab));
    const tab: Tab = { kind, label, body: element('div', `asc-panel asc-panel-${kind}`), make };
    label.role = 'tab';
    tab.body.dataset.title = title;
    tab.body.tabIndex = -1;
    if (this.payload.tabbed) {
      tab.body.role = 'tabpanel';
      tab.body.ariaLabel = title;
    }
    this.tabs.push(tab);
    return tab;
  }

  private addAdvice(findings: Finding[]): void {
    const [first] = findings;
    if (!first) {
      return;
    }
    const { words } = this;
    const { gain_note = '', gain_assumptions = '' } = this.payload.overview ?? {};
    if (!this.payload.tabbed) {
      this.node.append(adviceList(words, findings, sentences(gain_note, gain_assumptions)));
      return;
    }
    const jump = async ({ start_ns, end_ns }: Finding): Promise<void> => {
      (await this.go('time'))?.showStretch?.(start_ns ?? 0, end_ns ?? 0);
    };
    const { rankCards } = this;
    const ways: Ways = {
      jump: this.find('time') && jump,
      openRank: rankCards && (rank => rankCards.open(rank))
    };
    const title = words.tr('Advice ({count})', { count: findings.length });
    const tab = this.addTab('advice', title, () => ({
      node: adviceList(words, findings, gain_assumptions, ways)
    }));
    const isVerdict = rankCards && this.payload.overview?.verdict.startsWith(first.title);
    const shown = isVerdict ? { ...first, title: '' } : first;
    this.node.append(firstAdvice(words, shown, ways, () => this.show(tab), gain_note));
  }

  private tabList(): HTMLElement {
    const labels = this.tabs.map(tab => tab.label);
    const list = element('div', 'asc-tabs', ...labels);
    list.role = 'tablist';
    this.stopAt = rove(labels, ['arrowleft', 'arrowright'], at => labels[at]?.click());
    return list;
  }

  private find(destination: Destination): Tab | undefined {
    const { panels, tabbed } = this.payload;
    const fits = (panel: Panel): boolean =>
      panel.kind === destination && (panel.kind !== 'time' || panel.spans > 0);
    return tabbed ? this.tabs[panels.findIndex(fits)] : undefined;
  }

  private async go(destination: Destination): Promise<PanelView | undefined> {
    const tab = this.find(destination);
    const [isFollowed, view] = [hasFocus(this.node), tab && this.show(tab)];
    // What was pressed is hidden now, and the keyboard goes on from the panel that it opened.
    if (isFollowed) {
      tab?.body.focus({ preventScroll: true });
    }
    return view;
  }

  /** A tab is drawn on first use. */
  private async show(tab: Tab): Promise<PanelView | undefined> {
    for (const other of this.payload.tabbed ? this.tabs : []) {
      other.label.ariaSelected = String(other === tab);
      other.body.hidden = other !== tab;
    }
    this.stopAt?.(tab.label);
    tab.view ??= (async () => {
      try {
        const view = await tab.make();
        fill(tab.body, view.node);
        return view;
      } catch (error) {
        const text = this.words.tr('{title} could not be drawn: {error}', {
          title: tab.label.textContent,
          error: String(error)
        });
        fill(tab.body, element('div', 'asc-notice asc-notice-error', text));
        return undefined;
      }
    })();
    const view = await tab.view;
    view?.shown?.();
    return view;
  }

  private savedCalls(): Promise<Side[]> {
    const operators = this.payload.panels.find(panel => panel.kind === 'operators');
    return (this.sides ??= savedSides(operators?.sides ?? []));
  }

  private linkOf(panel: Panel): Link {
    const name = panel.link ?? null;
    // Panels without a name share one link, so the whole card decides whether it is a kernel's.
    const isOfKernel = this.payload.panels.some(p => p.kind === 'time' && p.tables.instructions);
    const isOfMemory = this.payload.panels.some(p => p.kind === 'time' && p.stack?.is_alone);
    const isOfProfile = !panel.job && !isOfKernel && !isOfMemory;
    const link = this.links.get(name) ?? new Link(name, this.host, isOfProfile);
    this.links.set(name, link);
    return link;
  }

  /** An outline gives way to the whole panel, if a Jupyter kernel can make that. */
  private async fullestView(panel: Panel): Promise<PanelView> {
    if (!panel.is_outline) {
      return this.viewOf(panel);
    }
    const link = this.linkOf(panel);
    const { words } = this;
    const snapshot = words.tr('Saved snapshot: {remedy}.', { remedy: remedy({ link, words }) });
    const status = linkStatus({ link, words }, snapshot);
    const body = this.tabs[this.payload.panels.indexOf(panel)]?.body;
    body?.append(element('div', 'asc-empty', spaced(words.tr('Reading the ranks…')), status));
    return this.viewOf((await link.ask<{ panel: Panel }>('timeline'))?.panel ?? panel);
  }

  private viewOf(panel: Panel): Promise<PanelView> | PanelView {
    const context: Context = {
      signal: this.ending.signal,
      host: this.host,
      link: this.linkOf(panel),
      words: this.words,
      viewports: this.viewports,
      savedCalls: () => this.savedCalls(),
      has: destination => Boolean(this.find(destination)),
      go: destination => this.go(destination),
      openRank: rank => void this.rankCards?.open(rank)
    };
    switch (panel.kind) {
      case 'time':
        return timeView(panel, context);
      case 'operators':
        return operatorsView(panel, context);
      case 'lines':
        return linesView(panel, context);
      case 'flame':
        return flameView(panel, context);
      case 'graph':
        return graphView(panel, context);
      case 'plot':
        return plotView(panel, context);
      case 'table':
        return { node: element('div', '', ...tableNodes(this.words, panel, panel.title)) };
      case 'note':
        return { node: element('div', 'asc-empty', ...prose(panel.note)) };
      default:
        return { node: element('div', 'asc-empty', this.tooNew) };
    }
  }
}
