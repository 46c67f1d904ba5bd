import { creditedMbPerSecond } from './means.js';
import { SYSTEM_NAMES, type SystemName } from './options.js';
import { formatNumber, type ScenarioResult } from './report.js';
import { LATENCY_MS_MAX } from './rules.js';

const STYLES: Record<SystemName, { label: string; colour: string }> = {
  quorate: { label: 'Quorate, synced', colour: '#1f6feb' },
  kafka: { label: 'Kafka, not synced', colour: '#6e7781' },
  kafkaSync: { label: 'Kafka, synced', colour: '#c4cad1' },
};
const WIDTH = 760;
const BARS_X = 230;
const BAR_WIDTH_MAX = 460;
const BAR_HEIGHT = 15;
const GROUP_HEIGHT = 58;
const TOP = 62;

/** An SVG bar chart of throughput. Rates differ a hundredfold, so each scenario has a scale of its own. */
export function drawChart(results: readonly ScenarioResult[]): string {
  const height = TOP + results.length * GROUP_HEIGHT;
  const legend = SYSTEM_NAMES.flatMap((name, at) => [
    box(BARS_X + at * 160, 34, 12, 12, STYLES[name].colour),
    text(BARS_X + at * 160 + 18, 45, STYLES[name].label),
  ]);
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${height}" font-family="sans-serif" font-size="13">`,
    box(0, 0, WIDTH, height, '#fff'),
    text(12, 20, `MB/s with p99 under ${LATENCY_MS_MAX} ms. Each scenario has its own scale.`),
    ...legend,
    ...results.flatMap((result, index) => drawGroup(result, TOP + index * GROUP_HEIGHT)),
    '</svg>\n',
  ].join('\n');
}

function drawGroup(result: ScenarioResult, top: number): string[] {
  const rates = SYSTEM_NAMES.map((name) => {
    const side = result[name];
    return side ? (name === 'quorate' ? side.mbPerSecond : creditedMbPerSecond(side)) : 0;
  });
  const bars = SYSTEM_NAMES.flatMap((name, at) => {
    const width = Math.round((BAR_WIDTH_MAX * rates[at]!) / Math.max(...rates));
    const y = top + at * BAR_HEIGHT;
    const label = `${formatNumber(rates[at]!)}${(result[name]?.p99Ms ?? 0) < LATENCY_MS_MAX ? '' : ', late'}`;
    return result[name]
      ? [box(BARS_X, y, width, BAR_HEIGHT - 2, STYLES[name].colour), text(BARS_X + width + 6, y + 11, label)]
      : [];
  });
  return [text(12, top + 26, result.name), ...bars];
}

function box(x: number, y: number, width: number, height: number, colour: string): string {
  return `<rect x="${x}" y="${y}" width="${width}" height="${height}" fill="${colour}"/>`;
}

function text(x: number, y: number, content: string): string {
  return `<text x="${x}" y="${y}">${content}</text>`;
}
