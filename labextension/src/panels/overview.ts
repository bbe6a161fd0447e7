import { element, prose, styled, swatch, titled } from '../core/dom';
import type { Overview, SplitPart } from '../core/payload';

export function overviewNodes(overview: Overview): HTMLElement[] {
  const { heading, verdict, split } = overview;
  const legend = [
    ...split.map(part => element('span', '', swatch(part.color), part.label)),
    ...overview.facts.map(fact => element('span', '', fact))
  ];
  const notices = (areRemarks: boolean): HTMLElement[] =>
    overview.notices
      .filter(({ severity }) => (severity === 'info') === areRemarks)
      .map(({ severity, text }) =>
        element('div', `asc-notice asc-notice-${severity}`, ...prose(text))
      );
  const [lead, ...rest] = verdict.split(/(?<=\. )(?=[A-Z])|(?<=。)/);
  const nodes = [
    // A warning stands above the verdict, since it may undo it.
    ...notices(false),
    element('div', 'asc-heading', heading),
    element('div', 'asc-verdict', lead && element('b', '', lead), ...rest),
    element('div', 'asc-split', ...split.map(segment)),
    element('div', 'asc-legend', ...legend),
    ...notices(true)
  ];
  return nodes.filter(node => node.hasChildNodes());
}

function segment(part: SplitPart): HTMLElement {
  const style = { width: `${part.share * 100}%`, backgroundColor: part.color };
  return titled(styled(element('div', ''), style), part.label);
}
