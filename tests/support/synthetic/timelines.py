"""Synthetic Ascend captures with a kernel table, written in microseconds for tests of advice."""

import json

import asc_notebook as an
from asc_notebook.tables.findings import RULE_FAILED
from tests.support.captures import OUTPUT, write_rows
from tests.support.synthetic.traces import CANN, HOST, AscendTrace, timestamp

_COLUMNS = {
    "shapes": "Input Shapes",
    "types": "Input Data Types",
    "formats": "Input Formats",
    "output": "Output Shapes",
    "output_types": "Output Data Types",
    "output_formats": "Output Formats",
    "blocks": "Block Dim",
    "hf32": "HF32 Eligible",
    "model": "Model ID",
}


class Timeline:
    def __init__(self, folder, step_us=1000):
        self.folder, self.trace = folder, AscendTrace()
        self.rows, self.transits, self.files = [], {}, {}
        if step_us:
            self.op("ProfilerStep#1", 0, step_us)

    def op(self, name, start, duration, line=None, shapes=None, types=None, thread=1):
        args = {"Call stack": line and f"train.py({line}): main"}
        args |= {"Input Dims": shapes, "Input type": types}
        args = {key: value for key, value in args.items() if value}
        return self.trace.op(name, start * 1000, duration * 1000, thread, args)

    def api(self, name, start, duration, thread=1):
        self.trace.span(f"AscendCL@{name}", CANN, thread, start * 1000, duration * 1000)

    def gc(self, start, duration):
        self.trace.span("GC", HOST, 9, start * 1000, duration * 1000, cat="GC")

    def clock(self, time, mhz):
        sample = {"ph": "C", "name": "AI Core Freq", "ts": timestamp(time * 1000), "tid": 0}
        self.trace.events.append({**sample, "pid": 7, "args": {"MHz": mhz}})

    def kernel(self, kind, start, duration, op=None, core="AI_VECTOR_CORE", **columns):
        """Other keywords are those of _COLUMNS, or hardware counters."""
        task = self.trace.kernel(kind, start * 1000, duration * 1000)
        self._list(task, kind, core, duration, op, columns)

    def collective(self, name, start, duration, transit=None, megabytes=100):
        task = self.trace.collective(name, start * 1000, duration * 1000)
        self._list(task, name.rstrip("_0123456789") + "_", "HCCL", duration, None, {})
        if transit is not None:
            times = {"Elapse Time(ms)": duration / 1000, "Transit Time(ms)": transit / 1000}
            self.transits[f"{name}@1"] = {
                "Communication Time Info": {"Start Timestamp(us)": task["ts"], **times},
                "Communication Bandwidth Info": {"SDMA": {"Transit Size(MB)": megabytes}},
            }

    def _list(self, task, kind, core, duration, op, columns):
        if op:
            self.trace.link(op, task)
        row = {"Name": task["name"], "Type": kind, "Accelerator Core": core, "Stream ID": 2}
        row |= {"Start Time(us)": task["ts"], "Duration(us)": duration}
        self.rows.append(row | {_COLUMNS.get(key, key): value for key, value in columns.items()})

    def environment(self, **variables):
        self.files["profiler_metadata.json"] = {"ENV_VARIABLES": variables}

    def hardware(self, cube=20, vector=40, mhz=1800, **more):
        device = {"ai_core_num": cube, "aiv_num": vector, "aic_frequency": mhz}
        self.files["PROF_000001_1_A/device_0/info.json.0"] = {"DeviceInfo": [device], **more}

    def write(self):
        capture = self.trace.write(self.folder)
        if self.rows:
            blank = {header: "N/A" for row in self.rows for header in row}
            write_rows(capture / OUTPUT / "kernel_details.csv", [blank | row for row in self.rows])
        if self.transits:
            self.files[f"{OUTPUT}/communication.json"] = {"step1": {"collective": self.transits}}
        for name, document in self.files.items():
            (capture / name).parent.mkdir(parents=True, exist_ok=True)
            (capture / name).write_text(json.dumps(document))
        return capture

    def load(self, **info):
        """Keywords replace those of `info`, as a live recording's notes would."""
        profile = an.load(self.write())
        profile.info.update(info)
        return profile

    def advice(self, **peaks):
        return self.load().advice(**peaks)


def savings(advice):
    """Microseconds by rule."""
    assert RULE_FAILED not in str(advice.attrs["unchecked"])
    return advice.groupby("rule").saving_us.sum().round(3).to_dict()


def only(advice, rule):
    assert rule in savings(advice)
    (finding,) = advice[advice.rule == rule].itertuples()
    return finding
