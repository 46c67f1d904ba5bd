import { type DynamicConfigs, withDynamic } from '../config/dynamic.js';
import type { Settings } from '../config/settings.js';
import { keys } from './records.js';
import type { ClusterView } from './view.js';

export function dynamicConfigsOf(view: ClusterView, { 'node.id': nodeId }: Settings): DynamicConfigs {
  return { broker: view.config(keys.brokerConfig(nodeId)).value, cluster: view.config(keys.clusterConfig).value };
}

/** The node's settings, with the broker configs that were set while the cluster was running on top. */
export function settingsInForce(view: ClusterView, settings: Settings): Settings {
  return withDynamic(settings, dynamicConfigsOf(view, settings));
}
