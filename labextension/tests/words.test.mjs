import assert from 'node:assert/strict';
import { test } from 'node:test';

import { chosenLanguage, lettersIn, sentences, wordsIn } from '../src/core/words';

const [ENGLISH, CHINESE] = [wordsIn(undefined), wordsIn('zh')];

test('a count agrees with its noun, where the language has plurals', () => {
  const calls = words => [0, 1, 12_000].map(count => words.counted(count, 'call', 'calls'));
  assert.deepEqual(calls(ENGLISH), ['0 calls', '1 call', '12,000 calls']);
  assert.deepEqual(calls(CHINESE), ['0 次调用', '1 次调用', '12,000 次调用']);
});

test('what fills a placeholder stays as it is', () => {
  const values = { name: '{n} $&', n: 1234 };
  assert.equal(ENGLISH.tr('{name}: {n} {n:,}', values), '{n} $&: 1234 1,234');
});

test('a message without a translation is shown in English', () => {
  assert.equal(CHINESE.trIn('nowhere', 'Fit'), 'Fit');
  assert.equal(CHINESE.trCount('{count} yak', '{count} yaks', 2), '2 yaks');
});

test('only English sentences have spaces between them', () => {
  assert.equal(sentences('', 'One.', false, 'Two.', undefined), 'One. Two.');
  assert.equal(sentences('一。', '二。'), '一。二。');
});

test('a Chinese character takes the room of two letters', () => {
  assert.equal(lettersIn('第 12 层'), 8);
});

test('commands are in the language asked for, or else follow JupyterLab or the locale', () => {
  for (const [language, ...settings] of [
    ['en', 'en', 'zh-CN', 'zh'],
    ['zh', 'zh', 'en', 'en'],
    ['zh', '', 'zh_CN', 'en'],
    ['zh', '', 'en', 'zh'],
    ['en', '', 'de-DE', '']
  ]) {
    assert.equal(chosenLanguage(...settings), language);
  }
});

test("our own rows are shown in the card's language, and other names as they are", () => {
  const { shownName } = wordsIn('zh', { '(unattributed)': '（未归属）' });
  const names = ['(unattributed)', 'constructor', 'Fit', 'Python at In [2]:4  sleep(1)'];
  const [ours, ...others] = names.map(shownName);
  assert.deepEqual([ours, ...others.slice(0, 2)], ['（未归属）', 'constructor', 'Fit']);
  assert.match(others[2], /^In \[2\]:4 .*Python.* {2}sleep\(1\)$/);
  assert.deepEqual(names.map(ENGLISH.shownName), names);
});
