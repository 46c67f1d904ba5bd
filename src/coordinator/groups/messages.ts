// The requests and replies of the membership protocol, free of wire versions.
import { EMPTY_BYTES } from '../../../wire/codec.js';
import type { ErrorCode } from '../../../wire/errors.js';
import type { MemberProfile } from './records.js';

export interface MemberIdentity {
  /** Empty if the caller has none. */
  readonly memberId: string;
  readonly groupInstanceId: string | null;
}

/** Who the caller says it is, and in which generation. */
export interface MemberClaim extends MemberIdentity {
  readonly generationId: number;
}

/** In a consumer group, the generation is the member's epoch. */
export interface CommitClaim extends MemberClaim {
  /** The request's version cannot carry STALE_MEMBER_EPOCH. */
  readonly predatesMemberEpochs?: boolean;
}

/** Who asks for offsets. Only consumer groups check. */
export interface FetchClaim {
  readonly memberId: string | null;
  readonly memberEpoch: number;
}

export interface JoinRequest extends MemberProfile {
  readonly memberId: string;
  readonly protocolType: string;
  /** The client understands MEMBER_ID_REQUIRED. */
  readonly asksForMemberId: boolean;
  /** The client, as leader, can be told to keep the current assignment. */
  readonly canSkipAssignment: boolean;
}

export interface JoinReply {
  readonly errorCode: ErrorCode;
  readonly memberId: string;
  readonly generationId: number;
  readonly protocolType: string | null;
  readonly protocolName: string | null;
  readonly leader: string;
  readonly skipAssignment: boolean;
  /** For the leader only. */
  readonly members: (MemberIdentity & { readonly metadata: Buffer })[];
}

export interface SyncRequest extends MemberClaim {
  readonly protocolType: string | null;
  readonly protocolName: string | null;
  readonly assignments: readonly { readonly memberId: string; readonly assignment: Buffer }[];
}

export interface SyncReply {
  readonly errorCode: ErrorCode;
  readonly protocolType: string | null;
  readonly protocolName: string | null;
  readonly assignment: Buffer;
}

export interface LeaveReply {
  readonly errorCode: ErrorCode;
  readonly members: (MemberIdentity & { readonly errorCode: ErrorCode })[];
}

export function joinRefusal(errorCode: ErrorCode, memberId: string): JoinReply {
  return {
    errorCode,
    memberId,
    generationId: -1,
    protocolType: null,
    protocolName: null,
    leader: '',
    skipAssignment: false,
    members: [],
  };
}

export function syncRefusal(errorCode: ErrorCode): SyncReply {
  return { errorCode, protocolType: null, protocolName: null, assignment: EMPTY_BYTES };
}
