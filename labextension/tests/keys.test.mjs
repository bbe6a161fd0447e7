import assert from 'node:assert/strict';
import { test } from 'node:test';

import { moved } from '../src/keyboard/cursor';
import { isKept } from '../src/keyboard/keys';

function kept(chords, isTyping = false) {
  return chords.split(' ').filter(chord => {
    const held = chord.split('+');
    const [ctrlKey, metaKey, altKey, shiftKey] = ['Ctrl', 'Cmd', 'Alt', 'Shift'].map(name =>
      held.includes(name)
    );
    return isKept({ key: held.at(-1), ctrlKey, metaKey, altKey, shiftKey }, isTyping);
  });
}

test('plain keys and the chords that edit text stay in the card', () => {
  const chords = 'd Shift+M F 0 Escape Enter Delete Cmd+x Ctrl+Shift+Z Alt+ArrowUp Ctrl+Backspace';
  assert.deepEqual(kept(chords), chords.split(' '));
});

test('commands reach the notebook', () => {
  const chords = 'Tab Shift+Tab F1 F11 Ctrl+s Cmd+s Ctrl+Shift+C Ctrl+Enter Alt+Enter Ctrl+Alt+a';
  assert.deepEqual(kept(chords), []);
  assert.deepEqual(kept(chords, true), []);
});

test('Shift and Enter runs the cell, except in a field', () => {
  assert.deepEqual([kept('Shift+Enter'), kept('Shift+Enter', true)], [[], ['Shift+Enter']]);
});

test('a cursor stays at the edges, and goes to what overlaps most in the nearest layer', () => {
  const slot = (layer, from, to) => ({ layer, from, to });
  const [root, right, left] = [slot(0, 0, 10), slot(1, 3, 10), slot(1, 0, 3)];
  const [deep, far] = [slot(5, 8, 9), slot(5, 20, 21)];
  const slots = [far, deep, right, root, left];
  for (const [from, move, to] of [
    [root, 'outer', root],
    [root, 'inner', right],
    [right, 'previous', left],
    [right, 'next', right],
    [left, 'previous', left],
    [left, 'last', right],
    [far, 'first', deep],
    [left, 'inner', deep],
    [far, 'outer', right]
  ]) {
    assert.equal(moved(slots, from, move), to);
  }
});
