import assert from 'node:assert/strict';
import { test } from 'node:test';

import { Viewport } from '../src/timeline/viewport';

/** The work lasts from 1,000 to 2,000 ns of a capture of 10,000, so the limits are 100 beyond it. */
function viewing(...stretch) {
  const viewport = new Viewport([1000, 2000], [0, 10_000]);
  if (stretch.length) {
    viewport.set(...stretch);
  }
  return viewport;
}

function assertShows(viewport, start, end) {
  const rounded = [viewport.start, viewport.end].map(ns => Math.round(ns * 1000) / 1000);
  assert.deepEqual(rounded, [start, end]);
}

test('it opens on the work with a margin of 1%, and returns there', () => {
  const viewport = viewing();
  assertShows(viewport, 990, 2010);
  viewport.pan(2);
  viewport.reset();
  assertShows(viewport, 990, 2010);
});

test('a zoom keeps the moment under the pointer in its place', () => {
  const viewport = viewing(2000, 4000);
  viewport.zoom(0.5, 0.25);
  assertShows(viewport, 2250, 3250);
  assert.equal(viewport.at(0.25), 2500);
  assert.equal(viewport.share(2500), 0.25);
});

test('zooming stops at 10 ns and at the whole capture', () => {
  const viewport = viewing(2000, 4000);
  viewport.zoom(1e-9, 0.2);
  assertShows(viewport, 2398, 2408);
  assert.equal(viewport.zoom(0.5, 0.9), false);
  viewport.zoom(1e9);
  assertShows(viewport, -100, 10_100);
});

test('panning stops at the limits, and keeps the length', () => {
  const viewport = viewing(2000, 4000);
  viewport.pan(0.5);
  assertShows(viewport, 3000, 5000);
  viewport.pan(10);
  assertShows(viewport, 8100, 10_100);
  viewport.pan(-10);
  assertShows(viewport, -100, 1900);
});

test('listeners hear of changes only', () => {
  const [viewport, heard] = [viewing(8100, 10_100), []];
  viewport.listen(() => heard.push(viewport.start));
  assert.deepEqual([viewport.pan(1), viewport.pan(-1)], [false, true]);
  assert.deepEqual(heard, [6100]);
});

test('nanoseconds stay apart an hour into a capture', () => {
  const hour = 3600e9;
  const viewport = new Viewport([0, hour], [0, hour]);
  viewport.set(hour - 30, hour - 10);
  viewport.pan(0.05);
  assert.deepEqual([hour - viewport.start, hour - viewport.end], [29, 9]);
});

for (const [what, span, launch, start, end] of [
  ['leaves a span that is seen well', [2500, 2700], undefined, 2000, 4000],
  ['centres on a span outside the view', [6000, 6200], undefined, 5100, 7100],
  ['zooms in on a span under 2% of the view', [3000, 3010], undefined, 2950, 3060],
  ['zooms in on a span of no length', [3000, 3000], undefined, 2995, 3006],
  ['zooms out for a span longer than the view', [1000, 6000], undefined, 500, 6500],
  ['takes in a launch that is near', [3000, 3100], 2100, 1950, 3250],
  ['leaves out a launch that is far', [3000, 3010], 1000, 2950, 3060]
]) {
  test(`revealing ${what}`, () => {
    const viewport = viewing(2000, 4000);
    viewport.reveal(span, launch);
    assertShows(viewport, start, end);
  });
}
