import assert from 'node:assert/strict';
import { test } from 'node:test';

import {
  contains,
  firstFrom,
  foundText,
  matchesInTime,
  mergedMatches,
  passesFilter,
  stepped
} from '../src/core/search';
import { wordsIn } from '../src/core/words';

const ENGLISH = wordsIn('en');

// They are listed by row, as a saved output lists them, and not by time.
const SPANS = [
  { name: 'MatMulV2', left: 500 },
  { name: 'Relu', left: 300 },
  { name: 'aclnnMatmul', left: 100 },
  { name: 'BatchMatMul', left: 900 }
];

const KERNEL = {
  name: 'Conv2DBackpropFilter',
  core: 'AI_CORE',
  module: 'AlexNet_0.Conv2d_0',
  shape: '32,3,224,224;64',
  input_types: 'FLOAT16;FLOAT16'
};

test('a search ignores letter case on both sides', () => {
  assert.ok(contains('aclnnMatmul', 'MATMUL'));
  assert.ok(!contains('Relu', 'gelu'));
});

test('what is typed is text, not a pattern', () => {
  assert.ok(contains('enumerate(DataLoader)', 'e(data'));
  assert.ok(!contains('aten::mm', 'aten.*'));
});

test('a filter needs all of its words, in any text and any order', () => {
  const passes = filter => passesFilter(column => KERNEL[column] ?? '', filter);
  for (const filter of ['', ' ai_core  backprop ', 'conv2d_0', 'float16']) {
    assert.ok(passes(filter), filter);
  }
  for (const filter of ['backprop ai_cpu', 'filterai', 'float', '.*']) {
    assert.ok(!passes(filter), filter);
  }
});

test('a shape is found as the details print it, and only by whole sizes', () => {
  const passes = filter => passesFilter(column => KERNEL[column] ?? '', filter);
  for (const filter of ['32×3×224×224 FLOAT16, 64', '32x3x224', '32,3', '224×224', '32×']) {
    assert.ok(passes(filter), filter);
  }
  assert.ok(!passes('32×3×22'));
  assert.ok(!passes('2×3'));
});

test('a search counts the spans that were merged away, and says when it cannot', () => {
  const names = [
    ['MatMul', 983],
    ['BatchMatMul', 5],
    ['Relu', 40]
  ];
  const merged = mergedMatches(names, 'matmul');
  assert.equal(foundText(ENGLISH, 12, null, merged), '1,000 found, 988 of them merged away');
  assert.equal(foundText(ENGLISH, 12, 2, merged), '3 of 12; 988 more merged away');
  assert.equal(foundText(ENGLISH, 0, null, merged), '988 found, all of them merged away');
  assert.equal(foundText(ENGLISH, 2, null, mergedMatches(names, 'add')), '2 found');
  const some = [...names, ['', 7]];
  assert.equal(
    foundText(ENGLISH, 1, null, mergedMatches(some, 'relu')),
    'at least 41 found, 40 of them merged away'
  );
  assert.equal(
    foundText(ENGLISH, 2, null, mergedMatches(some, 'add')),
    '2 found; more may be merged away'
  );
});

test('matches come in order of time, and the spans keep their own order', () => {
  const starts = spans => spans.map(span => span.left);
  assert.deepEqual(starts(matchesInTime(SPANS, 'matmul')), [100, 500, 900]);
  assert.deepEqual(starts(SPANS), [500, 300, 100, 900]);
  assert.deepEqual(matchesInTime(SPANS, ''), []);
});

test('the first match visited is the next one from the view, or else the earliest', () => {
  const matches = matchesInTime(SPANS, 'matmul');
  assert.deepEqual(
    [0, 100, 101, 900, 901].map(start => firstFrom(matches, start)),
    [0, 0, 1, 2, 0]
  );
});

test('stepping goes round at both ends', () => {
  assert.deepEqual([stepped(0, 1, 3), stepped(2, 1, 3), stepped(0, -1, 3)], [1, 0, 2]);
  assert.equal(stepped(0, -1, 1), 0);
});
