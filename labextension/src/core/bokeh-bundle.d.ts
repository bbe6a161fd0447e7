declare module '@bokeh/bokehjs/build/js/bokeh.esm.min.js' {
  const bundle: { Models: unknown; embed: unknown; require(name: string): unknown };
  export default bundle;
}
