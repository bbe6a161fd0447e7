// Bundles the card for exported HTML reports, which carry their script and style inside them.
import { build } from 'esbuild';

await build({
  entryPoints: ['src/report.ts', 'style/report.css'],
  entryNames: '[name]',
  outdir: '../asc_notebook/export/assets',
  bundle: true,
  minify: true,
  format: 'iife',
  target: 'es2022',
  logLevel: 'warning'
});
