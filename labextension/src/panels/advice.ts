import { button, element, note, prose } from '../core/dom';
import type { Finding } from '../core/payload';
import type { Words } from '../core/words';
import { rankButton } from './ranks';

/** Where a finding can lead. */
export interface Ways {
  jump?: (finding: Finding) => unknown;
  openRank?: (rank: number) => unknown;
}

const RANKS_OFFERED = 3;

function headline(
  words: Words,
  finding: Finding,
  { jump, openRank }: Ways,
  gainNote = ''
): HTMLElement {
  const ranks = finding.ranks?.slice(0, RANKS_OFFERED) ?? [];
  const hasTimes = finding.start_ns !== null && finding.end_ns !== null;
  return element(
    'div',
    'asc-advice-head',
    finding.title && element('b', '', finding.title),
    finding.saving && element('span', 'asc-saving', finding.saving),
    gainNote && note(gainNote),
    jump && hasTimes && button('asc-action', words.tr('Show in timeline'), () => jump(finding)),
    ...ranks.map(rank => openRank && rankButton(words, rank, openRank))
  );
}

/** A job has no split of the step to show, which leaves room for the evidence. */
export function firstAdvice(
  words: Words,
  finding: Finding,
  ways: Ways,
  showAll: () => unknown,
  gainNote = ''
): HTMLElement {
  const [head, isOfJob] = [headline(words, finding, ways, gainNote), Boolean(ways.openRank)];
  head.append(
    button(
      'asc-action',
      isOfJob ? words.tr('All advice') : words.tr('Evidence and more advice'),
      showAll
    )
  );
  return element(
    'div',
    'asc-advice asc-advice-first',
    head,
    isOfJob && element('div', 'asc-faint', ...prose(finding.evidence)),
    element('div', '', ...prose(finding.fix))
  );
}

export function adviceList(
  words: Words,
  findings: Finding[],
  remarks: string,
  ways: Ways = {}
): HTMLElement {
  const entry = (finding: Finding): HTMLElement =>
    element(
      'div',
      'asc-advice',
      headline(words, finding, ways),
      element('div', 'asc-faint', ...prose(finding.evidence)),
      element('div', '', ...prose(finding.fix))
    );
  return element('div', '', ...findings.map(entry), remarks && note(remarks));
}
