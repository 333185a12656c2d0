// The model's description, as ../model_writer.cpp, ../page_facts.cpp and their callers write it.

declare const d3: any;
declare const DecompressionStream: new (format: string) => TransformStream;

interface Process {
  key: string;
  label: string;
  side: "" | "old" | "new";
  ending: string;
  start: number; // Microseconds since the run began; `times` count from here.
  outlasts: boolean;
  times: number[];
  resident: number[];
  parts: {label: string, bytes: number[]}[];
  peaks: [heap: string, moment: number][];
  marks: [time: number, name: string][];
}

interface Group {
  process: number;
  heap: string;
  outermost: string;
  depth: number;
  scope: string;
  forCharts: boolean;
}

interface Card {
  headline: string;
  sentences: string[];
  advice: string;
  command: string;
  stacks: [label: string, node: number][];
  block?: [size: number, offset: number, extent: number];
}

interface LiveProcess {
  key: string;
  pid: number;
  program: string;
  service: string;
  place: string;
  outstanding: number;
  resident: number;
  growth: number | null;
  findings: number;
  ending: string;
  endedWell: boolean;
  silentMs: number;
}

// Empty text means all, none, or the end.
interface Choice {
  process: string;
  heap: string;
  scope: string;
  measure: string;
  at: string; // "peak", or microseconds.
  from: string;
  search: string;
  zoom: string;
  hidden: string; // Bands, a line each.
}

interface Facts {
  texts: string[];
  columns: string[];
  processes: Process[];
  groups: Group[];
  verdict: string;
  health: string;
  runs: string[];
  notes: string[];
  gates: {name: string, passed: boolean, message: string}[];
  cards: Card[];
  first: Partial<Choice>;
  tables: {
    title: string,
    columns: [title: string, kind: string][],
    rows: {cells: (string | number | null)[], selects?: Partial<Choice>}[],
  }[];
  closing: string[];
  diff?: {oldWeight: number, newWeight: number, per: string, oldMoment: string, newMoment: string};
  live?: {view: "processes" | "report", message: string, address: string, processes: LiveProcess[]};
}
