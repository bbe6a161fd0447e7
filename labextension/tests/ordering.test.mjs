import assert from 'node:assert/strict';
import { test } from 'node:test';

import { sortedRows } from '../src/core/ordering';

function check(rising, isFigures = true, unknown = []) {
  const mixed = [...unknown, ...rising.slice(1).reverse(), rising[0]].map(cell => [cell]);
  assert.deepEqual(sortedRows(mixed, 0, 1, isFigures).flat(), [...rising, ...unknown]);
  const falling = [...rising].reverse();
  assert.deepEqual(sortedRows(mixed, 0, -1, isFigures).flat(), [...falling, ...unknown]);
}

test('times go by their value, whatever their unit and sign', () => {
  check(['-1.20 s', '-3.00 ms', '-900 µs', '0 ns', '+999 ns', '+2.00 µs (+5%)', '1,200 s']);
});

test('sizes, shares, counts and exponents do too', () => {
  check(['900 B', '1,000 KiB', '2.00 MiB', '1.00 GiB', '1.00 TiB']);
  check(['-120%', '0%', '<0.1%', '0.1%', '9.5%', '10%', '1,300%']);
  check(['2 → 9', '2 → 10', '999', '1,000']);
  check(['-1e+03', '0', '9.9e-08', '1e-05', '0.002', '1.5e+04']);
});

test('what is unknown comes last either way', () => {
  check(['-1.00 ms', '5 ns'], true, ['n/a', '–', '']);
  check(['a', 'b'], false, ['']);
});

test('values of different kinds are not mixed', () => {
  const rows = ['2.00 ms', '50%', '1.00 KiB', '3 ns', '7%', '1.00 GiB'].map(cell => [cell]);
  const sorted = sortedRows(rows, 0, 1, true).flat();
  assert.deepEqual(sorted, ['3 ns', '2.00 ms', '1.00 KiB', '1.00 GiB', '7%', '50%']);
});

test('numbers in names count as numbers', () => {
  check(['layers.2', 'layers.10', 'Linear', 'main.py:9', 'main.py:354'], false);
});
