import { button, element, prose } from '../core/dom';
import type { Finding } from '../core/payload';

type Jump = ((finding: Finding) => unknown) | null;

function headline(finding: Finding, jump: Jump): HTMLElement {
  const hasTimes = finding.start_ns !== null && finding.end_ns !== null;
  return element(
    'div',
    'asc-advice-head',
    finding.title && element('b', '', finding.title),
    finding.saving && element('span', 'asc-saving', finding.saving),
    jump && hasTimes && button('asc-action', 'Show in timeline', () => jump(finding))
  );
}

export function firstAdvice(finding: Finding, jump: Jump, showAll: () => unknown): HTMLElement {
  const head = headline(finding, jump);
  head.append(button('asc-action', 'Evidence and more advice', showAll));
  return element(
    'div',
    'asc-advice asc-advice-first',
    head,
    element('div', '', ...prose(finding.fix))
  );
}

export function adviceList(findings: Finding[], jump: Jump): HTMLElement {
  const entry = (finding: Finding): HTMLElement =>
    element(
      'div',
      'asc-advice',
      headline(finding, jump),
      element('div', 'asc-faint', ...prose(finding.evidence)),
      element('div', '', ...prose(finding.fix))
    );
  return element('div', '', ...findings.map(entry));
}
