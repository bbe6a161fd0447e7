/** What the search boxes match, and the order in which they visit their matches. */

/** Whether a name holds the text, in any letter case. The text is never a pattern. */
export function contains(name: string, text: string): boolean {
  return name.toLowerCase().includes(text.toLowerCase());
}

/** Whether each word of a filter stands in one of a row's cells, in any order. */
export function hasEveryWord(cells: string[], filter: string): boolean {
  return filter.split(/\s+/).every(word => contains(cells.join(' '), word));
}

/** The spans whose name holds the text, earliest first. Empty text matches none. */
export function matchesInTime<Span extends { name: string; left: number }>(
  spans: Span[],
  text: string
): Span[] {
  const matches = text ? spans.filter(span => contains(span.name, text)) : [];
  return matches.sort((one, other) => one.left - other.left);
}

/** The first match that starts in or after the view, or else the first of all. */
export function firstFrom(matches: { left: number }[], viewStart: number): number {
  const index = matches.findIndex(match => match.left >= viewStart);
  return Math.max(0, index);
}

/** The next or the previous match. Past either end, it goes round. */
export function stepped(index: number, by: number, count: number): number {
  return (index + by + count) % count;
}
