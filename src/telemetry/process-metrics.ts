import { performance } from 'node:perf_hooks';
import { setImmediate } from 'node:timers/promises';
import type { Family } from './exposition.js';

/**
 * The process as a whole, under the names that Prometheus's client libraries use. prom-client's default collectors
 * are avoided because they start observers that cannot be stopped.
 */
export async function measureProcess(): Promise<Family[]> {
  const beforeMs = performance.now();
  await setImmediate();
  const lagMs = performance.now() - beforeMs;
  const activeMs = performance.eventLoopUtilization().active;
  const cpu = process.cpuUsage();
  const memory = process.memoryUsage();
  return [
    single('counter', 'process_cpu_seconds_total', 'User and system CPU time.', (cpu.user + cpu.system) / 1e6),
    single('gauge', 'process_resident_memory_bytes', 'Resident memory.', memory.rss),
    single('gauge', 'process_start_time_seconds', 'Start of the process, in Unix time.', performance.timeOrigin / 1e3),
    single('gauge', 'nodejs_heap_size_used_bytes', 'JavaScript heap in use.', memory.heapUsed),
    single('gauge', 'nodejs_external_memory_bytes', 'Buffers and other memory outside the heap.', memory.external),
    single('gauge', 'nodejs_eventloop_lag_seconds', 'Delay of a callback queued by this scrape.', lagMs / 1e3),
    single('counter', 'nodejs_eventloop_active_seconds_total', 'Time the event loop was not idle.', activeMs / 1e3),
  ];
}

function single(type: Family['type'], name: string, help: string, value: number): Family {
  return { name, help, type, samples: () => [{ value, labels: {} }] };
}
