/** The Jupyter kernel's drill-down widget, or the saved drill-down where none answers. */
import { type Context, linkStatus, type PanelView, remedy } from '../core/context';
import { element, fill, note } from '../core/dom';
import type { Focus } from '../core/link';
import type { OperatorsPanel } from '../core/payload';
import { tableNodes } from '../core/table';
import { CallBrowser, focusLabel } from './calls';

interface Saved {
  node: HTMLElement;
  follow(focus: Focus): void;
}

/** Version 0.1.0 saved only a table, which must not pass for that of the part that was clicked. */
function plainTable(panel: OperatorsPanel, { link, words }: Context): Saved {
  const notice = element('div', 'asc-notice asc-notice-warning');
  const follow = (focus: Focus): void => {
    const label = focusLabel(words, focus);
    notice.hidden = !label;
    fill(
      notice,
      words.tr('This table is of the whole profile, not of {what}. The output holds no more.', {
        what: label
      })
    );
  };
  follow(link.focus);
  return {
    node: element('div', '', notice, ...tableNodes(words, { ...panel, kind: 'table' })),
    follow
  };
}

export async function operatorsView(panel: OperatorsPanel, context: Context): Promise<PanelView> {
  const { link, host, signal } = context;
  const { tr } = context.words;
  const [first, ...others] = await context.savedCalls();
  const view = first ? new CallBrowser([first, ...others], context) : plainTable(panel, context);
  const how = { remedy: remedy(context, 'explore') };
  const status = linkStatus(
    context,
    first
      ? tr('Saved snapshot: {remedy} for counters and histograms.', how)
      : tr('Saved snapshot: {remedy} to drill down to shapes and calls.', how)
  );
  const saved = element('div', 'asc-saved', view.node, note('', status));
  const target = element('div', 'asc-widget');
  let mounted: { id: string; takeDown: Promise<() => void> } | null = null;

  function unmount(): void {
    void mounted?.takeDown.then(takeDown => takeDown());
    mounted = null;
    saved.hidden = false;
  }

  async function mount(): Promise<void> {
    const answer = await link.ask<{ model_id: string }>('drilldown');
    if (!answer || !host || signal.aborted || answer.model_id === mounted?.id) {
      return;
    }
    unmount();
    const takeDown = host.showWidget(answer.model_id, target).then(
      found => {
        saved.hidden = mounted !== null;
        return found;
      },
      (error: unknown) => {
        status.textContent = tr('The drill-down needs ipywidgets in this front end. {error}', {
          error: String(error)
        });
        return () => undefined;
      }
    );
    mounted = { id: answer.model_id, takeDown };
  }

  link.listen(event => {
    if (event === 'focus') {
      view.follow(link.focus);
    } else if (event === 'closed' || link.status === 'snapshot') {
      unmount();
    } else if (event === 'reveal') {
      void context.go('time').then(timeline => timeline?.showSelection?.());
    }
  });
  // The kernel keeps the widgets of a few recent profiles only, and makes the others anew.
  saved.addEventListener('pointerenter', () => void mount());
  return { node: element('div', '', target, saved), shown: () => void mount() };
}
