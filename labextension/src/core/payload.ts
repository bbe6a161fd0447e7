/**
 * What the kernel puts into a cell's output. Notebooks keep it for good, so it only ever gains
 * optional fields and kinds of panel. Times are nanoseconds from the start of the profiled work.
 */

export const MIME_TYPE = 'application/vnd.asc-notebook.view+json';
export const NEWEST_VERSION = 1;

export interface Payload {
  version: number;
  /** The language of its texts, and so of the card. Outputs of 0.1.0 name none, and are English. */
  language?: 'zh' | 'en';
  /** How to show the names that tables keep in English, such as `(unattributed)`. */
  row_words?: Record<string, string>;
  overview: Overview | null;
  /** Whether the panels are tabs, or stand below one another. */
  tabbed: boolean;
  panels: Panel[];
  /** In a cluster's report: the cards of some ranks, by their numbers. */
  cards?: Record<string, Payload>;
}

/** The job that a panel is about. Its `link` can open any of the loaded `ranks`. */
export interface Job {
  ranks: number[];
  /** Those that are most worth a look. */
  notable: number[];
}

export interface Overview {
  heading: string;
  verdict: string;
  notices: { severity: 'error' | 'warning' | 'info'; text: string }[];
  split: SplitPart[];
  facts: string[];
  findings: Finding[];
  /** How far the findings' gains can be trusted, and what their replay assumed. */
  gain_note?: string;
  gain_assumptions?: string;
}

export interface SplitPart {
  label: string;
  share: number;
  color: string;
}

/** A finding's times count from the profile's origin, as the tables' times do. */
export interface Finding {
  title: string;
  saving: string;
  evidence: string;
  fix: string;
  start_ns: number | null;
  end_ns: number | null;
  /** The loaded ranks that a cluster's finding is about. */
  ranks?: number[];
}

/**
 * Little-endian numbers: all first bytes, then all second bytes and so on, gzipped, in base64.
 * With `texts`, a packed JSON list, they are indices into that list.
 */
export interface SavedColumn {
  type: 'float64' | 'int32';
  data: string;
  texts?: string;
}
export type SavedTable = Record<string, SavedColumn>;

interface Titled {
  title: string;
  note: string;
  /** The name under which the kernel that made the output can say more. */
  link?: string | null;
  job?: Job;
  /** Whether the kernel has a fuller panel, which takes too long to make for every output. */
  is_outline?: boolean;
}

export interface NotePanel extends Titled {
  kind: 'note';
}

export interface TablePanel extends Titled {
  kind: 'table';
  columns: string[];
  rows: string[][];
  figures: boolean[];
  /** The rows that show when the table is opened. */
  fold?: {
    /** How many there are, with those that `rows` has no room for. */
    count: number;
    /** Whether the table's last row stands for them. */
    has_row: boolean;
    /** Where the table's own rows stand once it is open. */
    places: number[];
    /** The cells by the number of their column, and each row's `place`. */
    rows: SavedTable;
  };
}

export interface PlotPanel extends Titled {
  kind: 'plot';
  /** Bokeh's `json_item`, as a string, since saving a notebook would reorder an object's keys. */
  figure: string;
  /** Columns by the name of the figure's data source. */
  sources: Record<string, SavedTable>;
  /** The rank that each unit of the horizontal axis stands for. */
  ranks?: number[];
}

export interface Lane {
  name: string;
  row: number;
  rows: number;
  shown: number;
  /** Whether its spans are phases, modules or layers. */
  is_scope?: boolean;
  /** Whether a bar that has no room for its name shows the first number in it. */
  is_numbered?: boolean;
}

export interface Track {
  name: string;
  unit: string;
  peak: number;
  curves: { id: number; name: string; color: string }[];
}

export interface Group {
  name: string;
  open: boolean;
  lanes: Lane[];
  tracks: Track[];
  /** Whose lanes they are, on the timeline of a job. */
  rank?: number;
}

export interface StackLayer {
  name: string;
  color: string;
}

/** One way to divide the memory curve. Its layers are listed from the bottom up. */
export interface StackGrouping {
  by: 'kind' | 'line' | 'module' | 'op';
  name: string;
  note: string;
  layers: StackLayer[];
}

/** What fills the memory curve, with the tables `levels` and `blocks`. */
export interface MemoryStack {
  groupings: StackGrouping[];
  /** The layers for what no block explains. */
  rests: (StackLayer & { is_below: boolean })[];
  /** The first is the peak, or the moment when memory ran out. */
  marks: { x: number; y: number; name: string; text: string; color: string }[];
  /** Whether the axis is the order of an allocator's events, and not time. */
  counts_events: boolean;
  /** Whether it is no profile's, so that it has repeats for steps, and no operators to rank. */
  is_alone: boolean;
}

/** A step's critical path. The table `path` has the bars of its kinds in rows -1, -2 and so on. */
export interface PathFacts {
  step: number | null;
  stretch: [number, number];
  /** There are none where a step has no path, and `notes` then says why. */
  kinds: { name: string; color: string; time: number }[];
  /** How many of its links were inferred from times. */
  inferred: number;
  notes: string[];
}

export interface TimePanel extends Titled {
  kind: 'time';
  /** The start of the work, from the profile's origin. */
  zero_ns: number;
  work: [number, number];
  bounds: [number, number];
  spans: number;
  groups: Group[];
  /** The memory curve of 0.1.0 has none. */
  stack?: MemoryStack;
  /** With it, `bars` has the column `on_path`. */
  path?: PathFacts;
  starts_on_path?: boolean;
  /** Only the timeline of a simulated kernel has the table `instructions`. */
  tables: Record<string, SavedTable>;
}

/** A figure, and the length of its bar from 0 to 1. */
export type HeatCell = [string, number];

export interface LinesPanel extends Titled {
  kind: 'lines';
  measures: { name: string; color: string }[];
  files: {
    name: string;
    has_text: boolean;
    lines: { number: number; text: string; cells: HeatCell[] }[];
  }[];
  rest: HeatCell[];
  /** The `file:line` of the line that costs the most time. */
  heaviest?: string;
  /** Where one line holds nearly all the time: how the work divides otherwise. */
  finer?: {
    text: string;
    /** `call` gives the whole ranking in Python. With `by`, the drill-down has its groups. */
    rankings: { title: string; call: string; by?: Grouping; rows: Rank[]; more: number }[];
  };
}

/** What the drill-down can group by, above the types. */
export type Grouping = 'category' | 'layer' | 'phase';

/** A row of a short ranking. */
export interface Rank {
  name: string;
  color: string;
  calls: string;
  time: string;
  share: number | null;
}

export interface FlamePanel extends Titled {
  kind: 'flame';
  choices: { name: string; time?: 'host' | 'device'; frames: SavedTable }[];
}

export interface GraphScene {
  is_flow: boolean;
  node_size: [number, number];
  headings: { name: string; x: number }[];
  opened: { key: number; name: string; parent: number | null }[];
}

export interface GraphPanel extends Titled, GraphScene {
  kind: 'graph';
  color: 'time' | 'memory';
  time: 'host' | 'device';
  has_memory: boolean;
  heat: string[];
  tables: Record<string, SavedTable>;
}

/** The saved drill-down of kernels or of host operators. See views/drilldown/saved.py. */
export interface CallsSide {
  name: string;
  /** The title of its ranking below the timeline. */
  ranking: string;
  on_host: boolean;
  /** Those that the capture has data for. */
  groupings?: Grouping[];
  /** Whether every call was saved, so that any stretch can be ranked. */
  is_complete: boolean;
  has_every_line: boolean;
  tables: Record<string, SavedTable>;
}

export interface OperatorsPanel extends Omit<TablePanel, 'kind'> {
  kind: 'operators';
  /** Version 0.1.0 saved, and draws, only the table. */
  sides?: CallsSide[];
}

export type Panel =
  | OperatorsPanel
  | NotePanel
  | TablePanel
  | PlotPanel
  | TimePanel
  | LinesPanel
  | FlamePanel
  | GraphPanel;
