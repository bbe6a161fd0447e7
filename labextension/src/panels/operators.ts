/** The kernel's drill-down widget, or the saved table where there is no kernel. */
import { type Context, linkStatus, type PanelView } from '../core/context';
import { element, note } from '../core/dom';
import type { TablePanel } from '../core/payload';
import { tableNodes } from '../core/table';

export function operatorsView(panel: TablePanel, context: Context): PanelView {
  const { link, host, signal } = context;
  const status = linkStatus(link, 'to drill down to shapes and calls');
  const saved = element('div', 'asc-saved', ...tableNodes(panel), note('', status));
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
        status.textContent = `The drill-down needs ipywidgets in this front end. ${String(error)}`;
        return () => undefined;
      }
    );
    mounted = { id: answer.model_id, takeDown };
  }

  link.listen(event => {
    if (event === 'closed' || link.status === 'snapshot') {
      unmount();
    } else if (event === 'reveal') {
      void context.go('time').then(timeline => timeline?.showSelection?.());
    }
  });
  // The kernel keeps the widgets of a few recent profiles only, and makes the others anew.
  saved.addEventListener('pointerenter', () => void mount());
  return { node: element('div', '', target, saved), shown: () => void mount() };
}
