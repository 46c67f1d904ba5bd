// Nodes report to a restore through the store itself, because they have no other way to it before they have joined.
import { gunzipSync, gzipSync } from 'node:zlib';
import type { StoreOperation } from '../store/store.js';
import type { NodeReport } from './snapshot.js';

export const REPORTS_PREFIX = 'reports/';
const CHUNK_LENGTH = 512 * 1024;

interface ReportHead {
  readonly reportId: number;
  readonly chunkCount: number;
}

/** One for each transaction, in order. The head comes last, so a report that was cut short does not count. */
export function reportWrites(report: NodeReport, reportId: number): StoreOperation[] {
  const text = gzipSync(JSON.stringify(report)).toString('base64');
  const head: ReportHead = { reportId, chunkCount: Math.ceil(text.length / CHUNK_LENGTH) };
  const chunks = Array.from({ length: head.chunkCount }, (_, at) => ({
    put: chunkKey(report.nodeId, reportId, at),
    value: JSON.stringify(text.slice(at * CHUNK_LENGTH, (at + 1) * CHUNK_LENGTH)),
  }));
  return [...chunks, { put: headKey(report.nodeId), value: JSON.stringify(head) }];
}

export function reportingNodeIds(storedKeys: Iterable<string>): number[] {
  return [...storedKeys].flatMap((key) =>
    key.startsWith(REPORTS_PREFIX) && key.endsWith('/head') ? Number(key.split('/')[1]) : [],
  );
}

export function readReport(nodeId: number, valueOf: (key: string) => string): NodeReport {
  const { reportId, chunkCount } = JSON.parse(valueOf(headKey(nodeId))) as ReportHead;
  const chunks = Array.from(
    { length: chunkCount },
    (_, at) => JSON.parse(valueOf(chunkKey(nodeId, reportId, at))) as string,
  );
  return JSON.parse(gunzipSync(Buffer.from(chunks.join(''), 'base64')).toString()) as NodeReport;
}

export function headKey(nodeId: number): string {
  return `${REPORTS_PREFIX}${nodeId}/head`;
}

function chunkKey(nodeId: number, reportId: number, at: number): string {
  return `${REPORTS_PREFIX}${nodeId}/${reportId}/${at}`;
}
