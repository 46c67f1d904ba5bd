// What processes and the machine have used so far, from Linux's /proc.
import { readdirSync, readFileSync } from 'node:fs';

// USER_HZ, which Linux fixes at 100 on every architecture that Node runs on.
const TICKS_PER_SECOND = 100;

export function sum(values: readonly number[]): number {
  return values.reduce((total, value) => total + value, 0);
}

/** User and system time of all the processes' threads. */
export function cpuSeconds(pids: readonly number[]): number {
  return sum(pids.map((pid) => cpuSecondsIn(readFileSync(`/proc/${pid}/stat`, 'utf8'))));
}

/** The part of `cpuSeconds` that a JVM spent compiling. */
export function compilerSeconds(pids: readonly number[]): number {
  const stats = pids.flatMap((pid) => readdirSync(`/proc/${pid}/task`).map((tid) => readThreadStat(pid, tid)));
  return sum(stats.filter((stat) => /\(C[12] CompilerThre/.test(stat)).map(cpuSecondsIn));
}

/** Not from `os.cpus()`, which leaves out the soft interrupts in which loopback traffic is handled. */
export function machineCpuSeconds(): number {
  const [, user, nice, system, , , irq, softIrq] = readFileSync('/proc/stat', 'utf8').split(/\s+/);
  return sum([user, nice, system, irq, softIrq].map(Number)) / TICKS_PER_SECOND;
}

export function residentBytes(pids: readonly number[]): number {
  return sum(pids.map((pid) => field(readFileSync(`/proc/${pid}/status`, 'utf8'), 'VmRSS') * 1024));
}

/** A process and those that its main thread started. */
export function withChildren(pid: number): number[] {
  const children = readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').match(/\d+/g) ?? [];
  return [pid, ...children.map(Number)];
}

/** Bytes that a process and its children read from anywhere, sockets included, and wrote to storage. */
export interface Traffic {
  read: number;
  stored: number;
}

/** The result tells each process's traffic since this call. */
export function watchTraffic(pids: readonly number[]): () => Traffic[] {
  const before = pids.map(trafficBytes);
  return () =>
    pids.map(trafficBytes).map(({ read, stored }, index) => ({
      read: read - before[index]!.read,
      stored: stored - before[index]!.stored,
    }));
}

function trafficBytes(pid: number): Traffic {
  const texts = withChildren(pid).map((each) => readFileSync(`/proc/${each}/io`, 'utf8'));
  const total = (name: string) => sum(texts.map((text) => field(text, name)));
  return { read: total('rchar'), stored: total('write_bytes') };
}

function cpuSecondsIn(stat: string): number {
  // The name in brackets may hold spaces, so fields are counted from its end.
  const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
  return (Number(fields[11]) + Number(fields[12])) / TICKS_PER_SECOND;
}

function readThreadStat(pid: number, tid: string): string {
  try {
    return readFileSync(`/proc/${pid}/task/${tid}/stat`, 'utf8');
  } catch {
    return ''; // The thread ended after it was listed.
  }
}

export function field(text: string, name: string): number {
  const value = new RegExp(`^${name}:\\s*(\\d+)`, 'm').exec(text)?.[1];
  if (value === undefined) throw new Error(`/proc reports no ${name}`);
  return Number(value);
}
