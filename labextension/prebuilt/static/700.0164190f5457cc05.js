"use strict";(self.rspackChunkasc_notebook=self.rspackChunkasc_notebook||[]).push([[700],{805(a,e,r){var s=r(601),t=r.n(s),o=r(314),i=(r.n(o))()(t());i.push([a.id,`/* The saved drill-down. */
.asc-calls > .asc-bar {
  flex-wrap: wrap;
}

.asc-calls .asc-scroll {
  max-height: 420px;
  scroll-padding-top: 24px;
}

.asc-calls tbody tr:has(button) {
  cursor: pointer;
}

.asc-calls tbody tr:has(button):hover {
  background: var(--asc-wash);
}

.asc-calls tbody tr.asc-chosen {
  background: var(--asc-chosen);
}

.asc-calls td > button {
  max-width: calc(100% - 14px);
  vertical-align: top;
}

.asc-calls-summary > b {
  color: var(--asc-ink);
}

.asc-trail {
  display: flex;
  flex: 1 1 240px;
  gap: 6px;
  align-items: center;
  min-width: 0;
}

.asc-trail > button {
  flex: 0 1 auto;
  min-width: 3em;
  overflow: hidden;
  text-overflow: ellipsis;
  white-space: nowrap;
}

.asc-section.asc-lacking {
  flex-basis: 100%;
}
`,""]),r.d(e,{},{A:i})},898(a,e,r){var s=r(601),t=r.n(s),o=r(314),i=(r.n(o))()(t());i.push([a.id,`/* The fallbacks serve VS Code, and then any other page. */
.asc-card {
  --asc-ink: var(--jp-ui-font-color1, var(--vscode-editor-foreground, #1b1f24));
  --asc-faint: var(--jp-ui-font-color2, var(--vscode-descriptionForeground, #616a75));
  --asc-paper: var(--jp-layout-color0, var(--vscode-editor-background, #fff));
  --asc-link: var(--jp-content-link-color, var(--vscode-textLink-foreground, #1769c7));
  /* Without these, Windows shows Chinese in SimSun, which is hard to read at this size. */
  --asc-chinese: 'PingFang SC', 'Microsoft YaHei', 'Noto Sans CJK SC', 'Source Han Sans SC';
  --asc-mono: var(--jp-code-font-family, monospace);
  --asc-rule: #808a9638;
  --asc-wash: #808a961f;
  --asc-accent: #2b7de9;
  --asc-chosen: #2b7de92e;
  box-sizing: border-box;
  width: 100%;
  padding: 12px 14px;
  border: 1px solid var(--asc-rule);
  border-radius: 6px;
  color: var(--asc-ink);
  background: var(--asc-paper);
  font: 12px / 1.45 var(--jp-ui-font-family, system-ui, sans-serif);
  contain: inline-size;
}

/* A canvas takes its font from the card. */
.asc-card:lang(zh) {
  --asc-mono: var(--jp-code-font-family, monospace), var(--asc-chinese);
  font-family: var(--jp-ui-font-family, system-ui), var(--asc-chinese), sans-serif;
}

.asc-card [hidden] {
  display: none !important;
}

:where(.asc-card) button:not(.jupyter-button) {
  box-sizing: border-box;
}

:where(.asc-card button:not(.jupyter-button)) {
  padding: 0;
  border: 0;
  border-radius: 0;
  color: inherit;
  background: none;
  font: inherit;
  text-align: left;
  cursor: pointer;
}

.asc-heading,
.asc-note {
  color: var(--asc-faint);
  font-size: 11px;
}

.asc-note {
  margin-top: 6px;
}

.asc-faint {
  color: var(--asc-faint);
}

.asc-figure {
  text-align: right;
  white-space: nowrap;
  font-variant-numeric: tabular-nums;
}

.asc-code {
  font-family: var(--asc-mono);
  font-size: 11.5px;
}

.asc-verdict {
  margin: 2px 0 8px;
  font-size: 13px;
  overflow-wrap: anywhere;
}

.asc-verdict > b {
  display: block;
  font-size: 14px;
  font-weight: 600;
}

.asc-heading:has(+ .asc-panel) {
  margin-bottom: 6px;
}

.asc-notice {
  margin-bottom: 6px;
  padding: 2px 8px;
  border-left: 3px solid var(--asc-rule);
  color: var(--asc-faint);
  overflow-wrap: anywhere;
}

.asc-notice:empty {
  display: none;
}

.asc-notice-warning,
.asc-notice-error {
  padding: 4px 8px;
  border-color: #f59e0b;
  color: var(--asc-ink);
  background: #f59e0b1f;
}

.asc-notice-error {
  border-color: #e53935;
  background: #e539351f;
  font-weight: 600;
}

.asc-split {
  display: flex;
  height: 10px;
  overflow: hidden;
  border-radius: 3px;
}

.asc-legend {
  display: flex;
  flex-wrap: wrap;
  gap: 2px 16px;
  margin: 5px 0 6px;
}

.asc-swatch {
  display: inline-block;
  flex: none;
  width: 9px;
  height: 9px;
  margin-right: 5px;
  border-radius: 2px;
}

.asc-advice {
  padding: 7px 0;
  overflow-wrap: anywhere;
  white-space: pre-wrap;
}

.asc-advice + .asc-advice {
  border-top: 1px solid var(--asc-rule);
}

.asc-advice-first {
  margin: 8px 0 4px;
  padding: 6px 10px;
  border-left: 3px solid var(--asc-accent);
  background: #2b7de914;
}

.asc-advice-head > .asc-note {
  margin: 0;
}

.asc-advice-head {
  display: flex;
  flex-wrap: wrap;
  gap: 0 10px;
  align-items: baseline;
}

.asc-saving {
  padding: 0 7px;
  border-radius: 9px;
  background: #2fa98f33;
}

.asc-tabs {
  display: flex;
  flex-wrap: wrap;
  gap: 0 min(18px, 2.2%);
  margin-bottom: 8px;
  border-bottom: 1px solid var(--asc-rule);
}

.asc-card .asc-tab {
  margin-bottom: -1px;
  padding: 5px 0;
  border-bottom: 2px solid transparent;
  border-radius: 0;
  color: var(--asc-faint);
  font-size: 12.5px;
}

.asc-card .asc-tab:hover,
.asc-card .asc-tab[aria-selected='true'] {
  color: var(--asc-ink);
}

.asc-card .asc-tab[aria-selected='true'] {
  border-color: var(--asc-accent);
}

.asc-empty {
  padding: 14px 0;
  color: var(--asc-faint);
}

.asc-panel-table,
.asc-panel-plot {
  margin-top: 10px;
}

/* A tab is named already. */
[role='tabpanel']:is(.asc-panel-table, .asc-panel-plot) > div > .asc-title {
  display: none;
}

.asc-rank-chooser {
  flex-wrap: wrap;
  gap: 4px;
  margin: 8px 0 0;
}

.asc-rank-card:not(:empty) {
  margin-top: 10px;
  scroll-margin: 8px;
}

.asc-rank-columns {
  position: relative;
}

.asc-title {
  margin-bottom: 2px;
  font-weight: 600;
  white-space: pre-wrap;
}

.asc-bar {
  display: flex;
  gap: 4px 10px;
  align-items: center;
  margin-bottom: 6px;
}

.asc-summary {
  flex: 1;
  min-width: 0;
  overflow-wrap: anywhere;
}

.asc-summary > .asc-action,
.asc-summary > b + span {
  margin-left: 10px;
}

.asc-action {
  flex: none;
  color: var(--asc-link);
}

.asc-action:hover {
  text-decoration: underline;
}

.asc-card .asc-tool {
  flex: none;
  min-width: 22px;
  height: 22px;
  padding: 0 7px;
  border: 1px solid var(--asc-rule);
  border-radius: 4px;
  text-align: center;
}

.asc-tool:hover {
  background: var(--asc-wash);
}

.asc-card .asc-tool[aria-pressed='true'] {
  border-color: var(--asc-accent);
  background: var(--asc-chosen);
}

.asc-choice,
.asc-tools,
.asc-finder {
  display: flex;
  flex: none;
  gap: 3px;
  align-items: center;
}

.asc-search {
  box-sizing: border-box;
  width: 150px;
  height: 22px;
  padding: 0 6px;
  border: 1px solid var(--asc-rule);
  border-radius: 4px;
  color: inherit;
  background: none;
  font: inherit;
}

.asc-status {
  font-weight: 600;
}

.asc-meter {
  display: block;
  height: 7px;
  border-radius: 2px;
  background: var(--asc-wash);
}

.asc-meter > span {
  display: block;
  height: 100%;
  border-radius: 2px;
  background: #4c9be8;
}
`,""]),r.d(e,{},{A:i})},462(a,e,r){var s=r(601),t=r.n(s),o=r(314),i=(r.n(o))()(t());i.push([a.id,`/* The frame says that keys go to the card, and not to the notebook. */
.asc-card:focus-within {
  border-color: var(--asc-accent);
  box-shadow: inset 0 0 0 1px var(--asc-accent);
}

/* The front ends have rules of their own about outlines, with selectors of any strength. */
.asc-card:focus,
.asc-card .asc-panel:focus,
.asc-card .asc-rank-card:focus,
.asc-card .asc-surface:focus:not(:focus-visible) {
  outline: none !important;
}

.asc-card :focus-visible {
  outline: 2px solid var(--asc-accent) !important;
  outline-offset: -2px !important;
}

.asc-card :is(.asc-tab, .asc-action):focus-visible {
  border-radius: 2px;
  outline-offset: 1px !important;
}

.asc-card [aria-activedescendant]:focus-visible {
  outline-width: 1px !important;
  outline-offset: -1px !important;
}

.asc-cursor {
  position: absolute;
  box-sizing: border-box;
  min-width: 6px;
  border: 2px solid var(--asc-ink);
  border-radius: 3px;
  box-shadow: inset 0 0 0 1px var(--asc-paper);
  opacity: 0;
  pointer-events: none;
}

:focus > .asc-cursor {
  opacity: 1;
}
`,""]),r.d(e,{},{A:i})},646(a,e,r){var s=r(601),t=r.n(s),o=r(314),i=r.n(o),n=r(898),c=r(969),p=r(805),l=r(759),d=r(517),x=r(462),h=i()(t());h.i(n.A),h.i(c.A),h.i(p.A),h.i(l.A),h.i(d.A),h.i(x.A),h.push([a.id,`
`,""]),r.d(e,{},{A:h})},517(a,e,r){var s=r(601),t=r.n(s),o=r(314),i=(r.n(o))()(t());i.push([a.id,`.asc-time > .asc-title {
  margin-bottom: 4px;
}

.asc-stack-bar {
  align-items: flex-start;
  margin: 6px 0 0;
}

.asc-stack-bar:empty {
  display: none;
}

.asc-legend-of-stack {
  display: flex;
  flex: 1;
  flex-wrap: wrap;
  gap: 0 14px;
  min-width: 0;
  font-size: 11px;
  line-height: 20px;
}

.asc-legend-of-stack > [data-bytes] {
  display: flex;
  align-items: center;
  max-width: 100%;
  white-space: nowrap;
}

.asc-legend-of-stack > [data-bytes] > :nth-child(2) {
  margin-right: 5px;
  overflow: hidden;
  text-overflow: ellipsis;
}

.asc-stack-pane .asc-scroll {
  max-height: 290px;
}

.asc-stack-pane .asc-code {
  margin-left: 8px;
  color: var(--asc-faint);
}

.asc-stack-pane .asc-table .asc-alive > td {
  white-space: nowrap;
}

.asc-cut {
  max-width: 160px;
  overflow: hidden;
  text-overflow: ellipsis;
}

/* The line of code gets the room that the other columns leave. */
.asc-origin {
  width: 40%;
  min-width: 150px;
  max-width: 0;
}

.asc-sized {
  display: flex;
  align-items: center;
  justify-content: space-between;
}

.asc-sized:not(:has(.asc-swatch)) {
  justify-content: end;
}

.asc-block {
  width: 100%;
}

.asc-alive {
  cursor: pointer;
}

.asc-alive:hover {
  background: var(--asc-wash);
}

.asc-alive:has([aria-pressed='true']) {
  background: var(--asc-chosen);
}
`,""]),r.d(e,{},{A:i})},969(a,e,r){var s=r(601),t=r.n(s),o=r(314),i=(r.n(o))()(t());i.push([a.id,`.asc-scroll {
  max-height: 540px;
  overflow: auto;
}

.asc-table {
  width: 100%;
  border-collapse: collapse;
}

.asc-table th,
.asc-table td {
  padding: 2px 6px;
  border-bottom: 1px solid var(--asc-wash);
  text-align: left;
  vertical-align: top;
  overflow-wrap: anywhere;
  white-space: pre-wrap;
}

.asc-table tr > :first-child {
  padding-left: 0;
}

.asc-table tr > :last-child {
  padding-right: 0;
}

.asc-table .asc-figure + :not(.asc-figure) {
  padding-left: 18px;
}

.asc-table .asc-brief,
.asc-table .asc-figure {
  white-space: nowrap;
}

.asc-table th {
  position: sticky;
  top: 0;
  color: var(--asc-faint);
  background: var(--asc-paper);
  font-weight: 500;
  white-space: nowrap;
}

.asc-table .asc-figure {
  width: 9%;
  text-align: right;
}

.asc-table tfoot td {
  position: sticky;
  bottom: 0;
  background: var(--asc-paper);
}

.asc-table .asc-sort:hover,
.asc-table th[aria-sort] {
  color: var(--asc-ink);
}

.asc-table .asc-more {
  color: var(--asc-link);
}

/* The empty text after the slash keeps the mark out of the button's name. */
.asc-table [aria-sort='ascending'] .asc-sort::after,
.asc-table .asc-more[aria-expanded='true']::after {
  content: ' ▴' / '';
}

.asc-table [aria-sort='descending'] .asc-sort::after,
.asc-table .asc-more[aria-expanded='false']::after {
  content: ' ▾' / '';
}

.asc-plot {
  min-height: 40px;
}

.asc-scene {
  position: relative;
  overflow: hidden;
  user-select: none;
}

.asc-canvas,
.asc-surface {
  position: absolute;
  inset: 0;
}

.asc-canvas {
  z-index: 0;
}

.asc-surface {
  touch-action: none;
}

.asc-tooltip {
  position: absolute;
  width: max-content;
  max-width: 380px;
  padding: 4px 8px;
  border: 1px solid var(--asc-rule);
  border-radius: 4px;
  background: var(--asc-paper);
  box-shadow: 0 2px 8px #0003;
  overflow-wrap: anywhere;
  pointer-events: none;
}

.asc-tooltip:empty {
  display: none;
}

.asc-tooltip > b {
  display: block;
}

.asc-finer {
  display: grid;
  gap: 4px;
  margin-top: 8px;
  padding-top: 8px;
  border-top: 1px solid var(--asc-wash);
}

.asc-lines {
  container-type: inline-size;
}

.asc-line {
  display: flex;
  gap: 6px;
  width: 100%;
  line-height: 20px;
}

button.asc-line:hover {
  background: var(--asc-wash);
}

.asc-line.asc-chosen {
  background: var(--asc-chosen);
}

.asc-line > .asc-code {
  flex: 1;
  min-width: 0;
  overflow: hidden;
  text-overflow: ellipsis;
  white-space: pre;
}

div.asc-line:not(.asc-line-head) > .asc-code {
  color: var(--asc-faint);
}

.asc-line-head {
  position: sticky;
  top: 0;
  z-index: 1;
  border-bottom: 1px solid var(--asc-rule);
  background: var(--asc-paper);
}

.asc-line-head:not(:first-child) {
  margin-top: 10px;
}

.asc-line-head .asc-heat {
  color: var(--asc-faint);
}

.asc-line-rest,
.asc-line.asc-after-gap {
  border-top: 1px dashed var(--asc-rule);
}

.asc-line-rest {
  margin-top: 6px;
}

.asc-number {
  flex: none;
  width: 30px;
  padding-right: 6px;
  color: var(--asc-faint);
  font: 11px / 20px var(--asc-mono);
  text-align: right;
}

.asc-heats {
  display: flex;
  flex: none;
  gap: 6px;
}

.asc-heat {
  position: relative;
  z-index: 0;
  flex: none;
  box-sizing: border-box;
  width: clamp(64px, 11cqw, 92px);
  padding-right: 4px;
  text-align: right;
  font-variant-numeric: tabular-nums;
}

.asc-heat > i {
  position: absolute;
  inset: 2px 0 2px auto;
  z-index: -1;
  min-width: 2px;
  border-radius: 2px;
  opacity: 0.45;
}

/* Beside the figures there would be room for only a few characters, so a long line pushes them
   below itself. */
@container (width < 720px) {
  .asc-line {
    flex-wrap: wrap;
    row-gap: 0;
    border-top: 1px solid var(--asc-wash);
  }

  .asc-line > .asc-code {
    flex: auto;
    max-width: calc(100% - 42px);
    overflow-wrap: anywhere;
    white-space: pre-wrap;
  }

  .asc-heats {
    margin-left: auto;
  }
}

.asc-graph > .asc-scene {
  border: 1px solid var(--asc-wash);
  border-radius: 4px;
  cursor: grab;
}

.asc-graph > .asc-bar {
  gap: 3px;
}

.asc-graph > .asc-bar > .asc-summary {
  margin-left: 12px;
}

.asc-graph > .asc-summary:not(:empty) {
  margin-top: 6px;
}

.asc-ramp {
  display: inline-block;
  width: 90px;
  height: 8px;
  margin: 0 6px;
  border-radius: 2px;
}

.asc-chips:not(:empty) {
  display: flex;
  flex-wrap: wrap;
  gap: 4px;
  margin-bottom: 6px;
}

.asc-card .asc-chip {
  padding: 0 8px;
  border-radius: 9px;
  background: var(--asc-wash);
  font-size: 11px;
}
`,""]),r.d(e,{},{A:i})},759(a,e,r){var s=r(601),t=r.n(s),o=r(314),i=(r.n(o))()(t());i.push([a.id,`.asc-time {
  --asc-gutter: 178px;
}

.asc-time-head,
.asc-time-body {
  display: grid;
  grid-template-columns: var(--asc-gutter) minmax(0, 1fr);
}

.asc-time-head {
  row-gap: 4px;
  align-items: end;
  user-select: none;
}

.asc-time-head > .asc-faint {
  padding-left: 16px;
  font-size: 11px;
  line-height: 18px;
}

.asc-time-body {
  position: relative;
  grid-template-rows: minmax(0, 1fr);
  min-height: 36px;
  overflow: hidden;
  border-block: 1px solid var(--asc-rule);
  resize: vertical;
}

/* Says that more lanes lie below. */
.asc-goes-on::after {
  position: absolute;
  inset: auto 0 0;
  height: 10px;
  background: linear-gradient(transparent, #808a9655);
  content: '';
  pointer-events: none;
}

.asc-strip {
  position: relative;
  height: 22px;
  overflow: hidden;
  border-radius: 3px;
  background: var(--asc-wash);
  cursor: col-resize;
  touch-action: none;
}

.asc-strip > svg {
  display: block;
  width: 100%;
  height: 100%;
  opacity: 0.8;
}

.asc-brush {
  position: absolute;
  inset-block: 0;
  box-sizing: border-box;
  min-width: 4px;
  border: 1px solid var(--asc-accent);
  border-radius: 3px;
  box-shadow: 0 0 0 4000px color-mix(in srgb, var(--asc-paper) 62%, transparent);
  cursor: grab;
}

.asc-ruler {
  position: relative;
  height: 35px;
  overflow: hidden;
  font-size: 11px;
  white-space: nowrap;
  cursor: col-resize;
  touch-action: none;
}

.asc-ruler-marks > span {
  position: absolute;
  box-sizing: border-box;
}

.asc-tick {
  top: 0;
  padding-left: 3px;
  border-left: 1px solid var(--asc-rule);
  color: var(--asc-faint);
  line-height: 15px;
}

.asc-step {
  bottom: 1px;
  height: 17px;
  overflow: hidden;
  border-radius: 3px;
  background: #808a9633;
  line-height: 17px;
  text-align: center;
  cursor: pointer;
}

.asc-step:hover {
  background: var(--asc-chosen);
}

.asc-selected {
  inset-block: 0;
  border-top: 2px solid var(--asc-accent);
  background: #2b7de91f;
  pointer-events: none;
}

.asc-lanes {
  overflow: hidden auto;
  border-right: 1px solid var(--asc-rule);
  font-size: 11px;
  scrollbar-width: thin;
  user-select: none;
}

.asc-lanes > * {
  display: flex;
  box-sizing: border-box;
  width: 100%;
  padding: 0 4px 0 16px;
  overflow: hidden;
  border-radius: 0;
  line-height: 16px;
  white-space: nowrap;
}

.asc-lanes > * > span {
  flex: 1;
  overflow: hidden;
  text-overflow: ellipsis;
}

.asc-lanes > button {
  position: relative;
}

.asc-lanes > button:hover {
  color: var(--asc-link);
}

.asc-lanes > button::before {
  position: absolute;
  top: 5px;
  left: 5px;
  border: 4px solid transparent;
  border-left: 5px solid var(--asc-faint);
  content: '';
}

.asc-lanes > [aria-expanded='true']::before {
  transform: translate(-2px, 2px) rotate(90deg);
}

.asc-lanes > .asc-group {
  background: var(--asc-wash);
  font-weight: 600;
  line-height: 18px;
}

.asc-lanes > .asc-lane,
.asc-lanes > .asc-track {
  align-items: flex-start;
  border-top: 1px solid var(--asc-wash);
}

.asc-lane > i {
  color: var(--asc-faint);
  font-style: normal;
}

.asc-track {
  position: relative;
  flex-direction: column;
  justify-content: center;
}

.asc-track-tall > .asc-keys {
  flex-direction: column;
  gap: 0;
}

.asc-level {
  position: absolute;
  right: 4px;
  margin-top: -8px;
  color: var(--asc-faint);
  font-size: 10px;
}

.asc-keys {
  display: flex;
  gap: 7px;
  color: var(--asc-faint);
  font-size: 10px;
}

.asc-keys .asc-swatch {
  width: 7px;
  height: 7px;
  margin-right: 3px;
}

.asc-time-foot {
  flex-wrap: wrap;
  margin: 6px 0 0;
}

.asc-time-foot > .asc-note {
  flex: 1 1 280px;
  margin: 0;
}

.asc-path {
  margin-top: 6px;
}

.asc-path-summary,
.asc-path-piece {
  display: flex;
  flex-wrap: wrap;
  gap: 0 14px;
  min-width: 0;
  overflow-wrap: anywhere;
}

.asc-path > .asc-bar {
  margin: 4px 0 0;
}

.asc-counter {
  color: var(--asc-faint);
  white-space: nowrap;
}

.asc-inspector:not(:empty) {
  margin-top: 8px;
  padding: 6px 10px 8px;
  border: 1px solid var(--asc-rule);
  border-radius: 4px;
}

.asc-inspector > .asc-bar {
  scroll-margin-bottom: 150px;
}

.asc-sections {
  display: flex;
  flex-wrap: wrap;
  gap: 8px 24px;
  align-items: flex-start;
}

.asc-section {
  flex: 10 1 230px;
  min-width: 0;
  overflow-wrap: anywhere;
}

/* A job has a ranking for each rank, and so many side by side would leave no room for names. */
.asc-inspector .asc-section:has(> div.asc-rank) {
  flex-basis: 400px;
}

.asc-subtitle {
  color: var(--asc-faint);
  font-size: 11px;
}

.asc-pairs {
  flex-grow: 20;
  display: grid;
  grid-template-columns: max-content 1fr;
  column-gap: 10px;
}

.asc-meters {
  display: grid;
  grid-template-columns: max-content 1fr 36px;
  column-gap: 8px;
  align-items: center;
}

.asc-reading,
.asc-place {
  margin: 4px 0;
}

.asc-place > b {
  display: block;
}

.asc-jump {
  display: block;
  max-width: 100%;
}

.asc-section summary {
  cursor: pointer;
}

.asc-rank {
  display: grid;
  grid-template-columns: minmax(0, 1fr) 48px 58px 60px;
  column-gap: 8px;
  align-items: center;
  width: 100%;
  line-height: 19px;
}

button.asc-rank:hover {
  background: var(--asc-wash);
}

.asc-rank > :first-child {
  overflow: hidden;
  text-overflow: ellipsis;
  white-space: nowrap;
}
`,""]),r.d(e,{},{A:i})},314(a){a.exports=function(a){var e=[];return e.toString=function(){return this.map(function(e){var r="",s=void 0!==e[5];return e[4]&&(r+="@supports (".concat(e[4],") {")),e[2]&&(r+="@media ".concat(e[2]," {")),s&&(r+="@layer".concat(e[5].length>0?" ".concat(e[5]):""," {")),r+=a(e),s&&(r+="}"),e[2]&&(r+="}"),e[4]&&(r+="}"),r}).join("")},e.i=function(a,r,s,t,o){"string"==typeof a&&(a=[[null,a,void 0]]);var i={};if(s)for(var n=0;n<this.length;n++){var c=this[n][0];null!=c&&(i[c]=!0)}for(var p=0;p<a.length;p++){var l=[].concat(a[p]);s&&i[l[0]]||(void 0!==o&&(void 0===l[5]||(l[1]="@layer".concat(l[5].length>0?" ".concat(l[5]):""," {").concat(l[1],"}")),l[5]=o),r&&(l[2]&&(l[1]="@media ".concat(l[2]," {").concat(l[1],"}")),l[2]=r),t&&(l[4]?(l[1]="@supports (".concat(l[4],") {").concat(l[1],"}"),l[4]=t):l[4]="".concat(t)),e.push(l))}},e}},601(a){a.exports=function(a){return a[1]}},72(a){var e=[];function r(a){for(var r=-1,s=0;s<e.length;s++)if(e[s].identifier===a){r=s;break}return r}function s(a,s){for(var t={},o=[],i=0;i<a.length;i++){var n=a[i],c=s.base?n[0]+s.base:n[0],p=t[c]||0,l="".concat(c," ").concat(p);t[c]=p+1;var d=r(l),x={css:n[1],media:n[2],sourceMap:n[3],supports:n[4],layer:n[5]};if(-1!==d)e[d].references++,e[d].updater(x);else{var h=function(a,e){var r=e.domAPI(e);return r.update(a),function(e){e?(e.css!==a.css||e.media!==a.media||e.sourceMap!==a.sourceMap||e.supports!==a.supports||e.layer!==a.layer)&&r.update(a=e):r.remove()}}(x,s);s.byIndex=i,e.splice(i,0,{identifier:l,updater:h,references:1})}o.push(l)}return o}a.exports=function(a,t){var o=s(a=a||[],t=t||{});return function(a){a=a||[];for(var i=0;i<o.length;i++){var n=r(o[i]);e[n].references--}for(var c=s(a,t),p=0;p<o.length;p++){var l=r(o[p]);0===e[l].references&&(e[l].updater(),e.splice(l,1))}o=c}}},659(a){var e={};a.exports=function(a,r){var s=function(a){if(void 0===e[a]){var r=document.querySelector(a);if(window.HTMLIFrameElement&&r instanceof window.HTMLIFrameElement)try{r=r.contentDocument.head}catch(a){r=null}e[a]=r}return e[a]}(a);if(!s)throw Error("Couldn't find a style target. This probably means that the value for the 'insert' parameter is invalid.");s.appendChild(r)}},540(a){a.exports=function(a){var e=document.createElement("style");return a.setAttributes(e,a.attributes),a.insert(e,a.options),e}},56(a,e,r){a.exports=function(a){var e=r.nc;e&&a.setAttribute("nonce",e)}},825(a){a.exports=function(a){if("u"<typeof document)return{update:function(){},remove:function(){}};var e=a.insertStyleElement(a);return{update:function(r){var s,t,o;s="",r.supports&&(s+="@supports (".concat(r.supports,") {")),r.media&&(s+="@media ".concat(r.media," {")),(t=void 0!==r.layer)&&(s+="@layer".concat(r.layer.length>0?" ".concat(r.layer):""," {")),s+=r.css,t&&(s+="}"),r.media&&(s+="}"),r.supports&&(s+="}"),(o=r.sourceMap)&&"u">typeof btoa&&(s+="\n/*# sourceMappingURL=data:application/json;base64,".concat(btoa(unescape(encodeURIComponent(JSON.stringify(o))))," */")),a.styleTagTransform(s,e,a.options)},remove:function(){var a;null===(a=e).parentNode||a.parentNode.removeChild(a)}}}},113(a){a.exports=function(a,e){if(e.styleSheet)e.styleSheet.cssText=a;else{for(;e.firstChild;)e.removeChild(e.firstChild);e.appendChild(document.createTextNode(a))}}},959(a,e,r){var s=r(72),t=r.n(s),o=r(825),i=r.n(o),n=r(659),c=r.n(n),p=r(56),l=r.n(p),d=r(540),x=r.n(d),h=r(113),f=r.n(h),u=r(646),b={};b.styleTagTransform=f(),b.setAttributes=l(),b.insert=c().bind(null,"head"),b.domAPI=i(),b.insertStyleElement=x(),t()(u.A,b),u.A&&u.A.locals&&u.A.locals}}]);