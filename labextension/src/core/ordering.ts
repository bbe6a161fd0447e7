/** Orders a table's rows by what their cells mean: 900 µs comes before 1.20 ms. */

const SCALES: Record<string, [kind: string, size: number]> = {
  ns: ['time', 1],
  µs: ['time', 1e3],
  ms: ['time', 1e6],
  s: ['time', 1e9],
  B: ['bytes', 1],
  KiB: ['bytes', 2 ** 10],
  MiB: ['bytes', 2 ** 20],
  GiB: ['bytes', 2 ** 30],
  TiB: ['bytes', 2 ** 40]
};
const FIGURE = /^([-+−<>~≈±×]?) ?(\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?) ?([\p{L}%/]*)/u;
const NAMES = new Intl.Collator('en', { numeric: true });

/** The first figure of a cell. Only values of one kind, such as times, can be compared. */
export function figureIn(cell: string): { kind: string; value: number } | null {
  const [, sign = '', digits, unit = ''] = FIGURE.exec(cell) ?? [];
  if (digits === undefined) {
    return null;
  }
  const [kind, size] = SCALES[unit] ?? [unit, 1];
  // `<0.1%` lies between nothing and 0.1%.
  const factor = sign === '-' || sign === '−' ? -1 : sign === '<' ? 0.5 : 1;
  return { kind, value: factor * size * Number(digits.replaceAll(',', '')) };
}

/** `sign` is 1 for rising. Blank and unknown cells come last either way, and ties stay in order. */
export function sortedRows(
  rows: string[][],
  column: number,
  sign: number,
  isFigures: boolean
): string[][] {
  const keyed = rows.map(row => {
    const text = row[column] ?? '';
    const figure = isFigures ? figureIn(text) : null;
    return { row, text, figure, isUnknown: isFigures ? !figure : !text };
  });
  keyed.sort((one, other) => {
    if (one.isUnknown || other.isUnknown) {
      return Number(one.isUnknown) - Number(other.isUnknown);
    }
    const [a, b] = [one.figure, other.figure];
    const byValue = a && b && (NAMES.compare(b.kind, a.kind) || sign * (a.value - b.value));
    return byValue || sign * NAMES.compare(one.text, other.text);
  });
  return keyed.map(({ row }) => row);
}
