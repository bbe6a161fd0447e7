/** Figures as people read them, as in asc_notebook/common/units.py. */

const TIME_UNITS: [number, string][] = [
  [1e9, 's'],
  [1e6, 'ms'],
  [1e3, 'µs']
];
const BYTE_UNITS = ['B', 'KiB', 'MiB', 'GiB', 'TiB'];

function threeDigits(value: number): string {
  return Math.abs(value) >= 99.95 ? formatCount(Math.round(value)) : value.toPrecision(3);
}

function timeUnit(ns: number): [number, string] {
  return TIME_UNITS.find(([size]) => Math.abs(ns) >= size * 0.9995) ?? [1, 'ns'];
}

export function formatCount(count: number): string {
  return count.toLocaleString('en-US');
}

export function formatNs(ns: number): string {
  const [size, unit] = timeUnit(ns);
  return `${size === 1 ? Math.round(ns) : threeDigits(ns / size)} ${unit}`;
}

/** A moment, with the digits that tell it from one that is `step` away. */
export function formatMoment(ns: number, step: number, reach = ns): string {
  const [size, unit] = timeUnit(reach);
  const digits = Math.max(0, Math.ceil(-Math.log10(Math.max(step, 1) / size) - 1e-9));
  const [whole = '', fraction] = (ns / size).toFixed(digits).split('.');
  const grouped = fraction?.replace(/(\d{3})(?=\d)/g, '$1\u202f');
  return `${whole}${grouped ? `.${grouped}` : ''} ${unit}`;
}

export function formatShare(share: number): string {
  if (share > 0 && share < 0.0005) {
    return '<0.1%';
  }
  return `${(share * 100).toFixed((share > 0 && share < 0.0995) || (share >= 0.995 && share < 1) ? 1 : 0)}%`;
}

export function formatBytes(size: number): string {
  const power = Math.min(4, Math.max(0, Math.floor(Math.log2(Math.abs(size)) / 10)));
  return `${power ? threeDigits(size / 1024 ** power) : Math.round(size)} ${BYTE_UNITS[power] ?? ''}`;
}

export function formatValue(value: number, unit: string): string {
  if (unit === 'bytes') {
    return formatBytes(value);
  }
  return unit === 'share' ? formatShare(value) : `${value ? threeDigits(value) : 0} ${unit}`;
}

/** The smallest of 1, 2 or 5 times a power of ten that is at least this. */
export function roundStep(rough: number): number {
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * ([1, 2, 5].find(factor => factor * power >= rough) ?? 10);
}
