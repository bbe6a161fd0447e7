/** What the search boxes match, and the order in which they visit their matches. */

import type { Words } from './words';

/** The matches that have no bar of their own. There may be more than `count` if it is not exact. */
export interface Merged {
  count: number;
  isExact: boolean;
}

/** Whether a name holds the text, in any letter case. The text is never a pattern. */
export function contains(name: string, text: string): boolean {
  return name.toLowerCase().includes(text.toLowerCase());
}

/** The columns that the drill-down's filter reads. See asc_notebook/analysis/profile/calls.py. */
const NAMES = ['name', 'type', 'core', 'module'];
const SHAPES = ['shape', 'output_shapes'];
const TENSOR_KINDS = ['input_types', 'input_formats', 'output_types', 'output_formats'];

/** Sizes and data types must be whole, or `32×10` would find `32×1000`, and `FLOAT` `FLOAT16`. */
function hasWhole(text: string, word: string): boolean {
  const literal = word.replace(/[\\.^$*+?()[\]{}|]/g, '\\$&');
  return (
    contains(text, word) && new RegExp(`(?:^|[^a-z0-9])${literal}(?:$|[^a-z0-9])`, 'i').test(text)
  );
}

/** As `Calls.matching` in Python: whether a call has each word of the filter in one of its texts. */
export function passesFilter(textOf: (column: string) => string, filter: string): boolean {
  const words = filter.split(/\s+/).map(word => word.replace(/,+$/, ''));
  return words.filter(Boolean).every(word => {
    const sizes = word.replace(/×|(?<=\d)x(?=\d|$)/gi, ',').replace(/,+$/, '') || word;
    const hasSizes = /\d,\d/.test(sizes) ? hasWhole : contains;
    return (
      NAMES.some(column => contains(textOf(column), word)) ||
      SHAPES.some(column => hasSizes(textOf(column), sizes)) ||
      TENSOR_KINDS.some(column => hasWhole(textOf(column), word))
    );
  });
}

/** The spans whose name holds the text, earliest first. Empty text matches none. */
export function matchesInTime<Span extends { name: string; left: number }>(
  spans: Span[],
  text: string
): Span[] {
  const matches = text ? spans.filter(span => contains(span.name, text)) : [];
  return matches.sort((one, other) => one.left - other.left);
}

/** `names` counts merged spans by name, and under the empty name those whose names were not saved. */
export function mergedMatches(names: [string, number][], text: string): Merged {
  const matches = names.filter(([name]) => contains(name, text));
  return {
    count: matches.reduce((sum, [, count]) => sum + count, 0),
    isExact: names.every(([name]) => name)
  };
}

/** `count` matches can be visited, and `index` is the one that is being visited. */
export function foundText(
  { tr }: Words,
  count: number,
  index: number | null,
  merged: Merged
): string {
  const { count: some, isExact } = merged;
  const values = { count, some, all: count + some, place: (index ?? 0) + 1 };
  if (index !== null && some) {
    return isExact
      ? tr('{place:,} of {count:,}; {some:,} more merged away', values)
      : tr('{place:,} of {count:,}; at least {some:,} more merged away', values);
  }
  if (index !== null) {
    return isExact
      ? tr('{place:,} of {count:,}', values)
      : tr('{place:,} of {count:,}; more may be merged away', values);
  }
  if (!some) {
    return isExact
      ? tr('{all:,} found', values)
      : tr('{all:,} found; more may be merged away', values);
  }
  if (!count) {
    return isExact
      ? tr('{all:,} found, all of them merged away', values)
      : tr('at least {all:,} found, all of them merged away', values);
  }
  return isExact
    ? tr('{all:,} found, {some:,} of them merged away', values)
    : tr('at least {all:,} found, {some:,} of them merged away', values);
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
