import assert from 'node:assert/strict';
import { test } from 'node:test';

import * as units from '../src/core/units';

function check(format, cases) {
  assert.deepEqual(
    cases.map(([value]) => format(value)),
    cases.map(([, text]) => text)
  );
}

test('a duration has three digits in the largest unit that it fills', () => {
  check(units.formatNs, [
    [0, '0 ns'],
    [999, '999 ns'],
    [1000, '1.00 µs'],
    [70_812, '70.8 µs'],
    [1_234_567, '1.23 ms'],
    [-58_100_000, '-58.1 ms'],
    [3_600e9, '3,600 s']
  ]);
});

test('rounding carries a duration into the next digit and the next unit', () => {
  check(units.formatNs, [
    [99_960, '100 µs'],
    [999_400, '999 µs'],
    [999_600, '1.00 ms']
  ]);
});

test('a moment has the digits that tell it from its neighbour', () => {
  assert.equal(units.formatMoment(2_500_000, 500_000), '2.5 ms');
  assert.equal(units.formatMoment(2_000_000, 1_000_000), '2 ms');
  assert.equal(units.formatMoment(900_000_010, 10), '900.000\u202f01 ms');
  assert.equal(units.formatMoment(0, 1_000_000, 5_000_000), '0 ms');
});

test('a share that is neither none nor all has a decimal near either end', () => {
  check(units.formatShare, [
    [0, '0%'],
    [0.0001, '<0.1%'],
    [0.009, '0.9%'],
    [0.25, '25%'],
    [0.997, '99.7%'],
    [1, '100%']
  ]);
});

test('bytes go by powers of 1,024', () => {
  check(units.formatBytes, [
    [0, '0 B'],
    [1023, '1023 B'],
    [1536, '1.50 KiB'],
    [-6 * 2 ** 20, '-6.00 MiB'],
    [64 * 2 ** 30, '64.0 GiB'],
    [2 ** 51, '2,048 TiB']
  ]);
});

test('a value on a curve is written in the unit of that curve', () => {
  assert.equal(units.formatValue(2048, 'bytes'), '2.00 KiB');
  assert.equal(units.formatValue(0.5, 'share'), '50%');
  assert.equal(units.formatValue(1800, 'MHz'), '1,800 MHz');
  assert.equal(units.formatValue(0, 'GB/s'), '0 GB/s');
});

test('ticks are 1, 2 or 5 times a power of ten apart', () => {
  assert.deepEqual([1, 1.1, 20, 21, 500, 501].map(units.roundStep), [1, 2, 20, 50, 500, 1000]);
});
