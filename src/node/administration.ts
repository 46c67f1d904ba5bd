import { ClusterAdmin, type ClusterAdminParts } from '../service/cluster-admin.js';
import { ConnectionSurvey, type SurveyParts } from '../service/connection-survey.js';
import { GroupListing } from '../service/group-listing.js';
import { type GroupResetParts, GroupResets } from '../service/group-resets.js';
import { LogBoundsFinder, type LogBoundsParts } from '../service/log-bounds.js';
import { TopicAdmin, type TopicAdminParts } from '../service/topic-admin.js';

type AdministrationParts = ClusterAdminParts &
  SurveyParts &
  LogBoundsParts &
  Omit<GroupResetParts & TopicAdminParts, 'bounds' | 'clusterAdmin'>;

/** What the commands `topic`, `group` and `cluster` need beyond Kafka's own operations. */
export function wireAdministration(parts: AdministrationParts) {
  const bounds = new LogBoundsFinder(parts);
  const clusterAdmin = new ClusterAdmin(parts);
  return {
    bounds,
    clusterAdmin,
    topicAdmin: new TopicAdmin({ ...parts, bounds, clusterAdmin }),
    groupListing: new GroupListing(parts),
    groupResets: new GroupResets({ ...parts, bounds }),
    connectionSurvey: new ConnectionSurvey(parts),
  };
}
