//! What a compile puts into the fleet's offers and jobs. Nodes of two releases meet during an upgrade: add fields, and
//! never renumber one.
//!
//! ```text
//! class = TOOLSET "-" LIMITS     the starts of two hashes: of the offer's toolchains, and of its limits
//! queue = FINGERPRINT            jobs for any node with this toolchain
//!       | class                  jobs that have passed another node's limits
//! ```

use crate::{spans::TraceContext, workers::Limits};
use kiln_cluster::NodeClass;
use kiln_proto::{Digest, Family, Hasher, Key, Kind, v1};
use kiln_store::{EntryId, Principal, Tenant};
use prost::Message;

/// Asks a node to resolve a request key, or to lower a unit. The module or the form is in the shared store.
#[derive(Clone, Message)]
pub struct CompileJob {
    /// The node that takes the job works this out again, and refuses the job if it differs.
    #[prost(string, tag = "1")]
    pub request_key: String,
    #[prost(message, required, tag = "2")]
    pub build: v1::Build,
    #[prost(string, tag = "3")]
    pub input_digest: String,
    #[prost(uint64, tag = "4")]
    pub input_size: u64,
    /// Upload the artifact even if it seems to be in the shared store: the asker could not read it.
    #[prost(bool, tag = "5")]
    pub repair: bool,
    /// Who asked. Both are empty from a node of the first release.
    #[prost(string, tag = "7")]
    pub tenant: String,
    #[prost(string, tag = "8")]
    pub writer: String,
    /// The highest limits that it has passed on other nodes, and the size of its input.
    #[prost(message, required, tag = "9")]
    pub needs: Limits,
    /// Then `request_key` is the unit's key. Only nodes that have units have a toolchain that cuts modules.
    #[prost(bool, tag = "10")]
    pub is_unit: bool,
    /// The other tenants whose entries the asker may read.
    #[prost(string, repeated, tag = "11")]
    pub also_reads: Vec<String>,
    #[prost(message, optional, tag = "12")]
    pub trace: Option<TraceContext>,
    #[prost(message, optional, tag = "50")]
    pub inspection: Option<Inspection>,
}

/// Makes a job one to inspect the compile. The node leaves its report among the inputs, and the job's end has a
/// [`StoredReport`].
#[derive(Clone, Message)]
pub struct Inspection {
    #[prost(message, required, tag = "1")]
    pub options: v1::InspectOptions,
    /// Random, so that no two callers share a job or a report.
    #[prost(fixed64, tag = "2")]
    pub nonce: u64,
}

#[derive(Message)]
pub struct StoredReport {
    #[prost(string, tag = "1")]
    pub digest: String,
    #[prost(uint64, tag = "2")]
    pub size: u64,
}

impl Inspection {
    /// The key of the job and its module, and the key of its report. The first is also the job's `request_key`, so a
    /// node that knows no inspections refuses the job.
    pub fn keys(&self, request: &EntryId) -> [Key; 2] {
        ["module", "report"].map(|role| {
            let digest = Hasher::default()
                .field(role)
                .field(request.to_string())
                .field(self.nonce.to_le_bytes())
                .digest();
            Key::from_bytes(*digest.as_bytes())
        })
    }
}

impl CompileJob {
    /// `None` where a tenant's name cannot be read.
    pub fn asker(&self) -> Option<Principal> {
        Some(Principal {
            tenant: if self.tenant.is_empty() { Tenant::default() } else { Tenant::named(&self.tenant)? },
            name: self.writer.clone(),
            also_reads: self.also_reads.iter().map(|name| Tenant::named(name)).collect::<Option<_>>()?,
        })
    }
}

/// The key of a request's job, and of its module in the shared store.
pub fn input_key(request: &EntryId) -> Key {
    if request.tenant.is_default() {
        return request.key;
    }
    Key::from_bytes(*Hasher::default().field(request.to_string()).digest().as_bytes())
}

/// The toolchains and limits of a node's workers.
#[derive(Clone, PartialEq, Message)]
pub struct CompileOffer {
    /// Without architectures.
    #[prost(message, repeated, tag = "1")]
    pub families: Vec<v1::TargetFamily>,
    /// Unset by a node of the first release.
    #[prost(message, optional, tag = "2")]
    pub limits: Option<Limits>,
}

impl CompileOffer {
    pub fn of(class: &NodeClass) -> CompileOffer {
        CompileOffer::decode(class.offer.clone()).unwrap_or_default()
    }

    pub fn toolchains(&self) -> impl Iterator<Item = ((Family, Kind), &v1::Toolchain)> {
        self.families.iter().flat_map(|family| {
            family.kinds.iter().filter_map(|kind| {
                Some(((family.name.parse().ok()?, kind.name.parse().ok()?), kind.toolchain.as_ref()?))
            })
        })
    }

    /// Whether these nodes take such a job. Those of the first release know no tenants.
    pub fn serves(&self, fingerprint: &str, tenant: &Tenant) -> bool {
        (tenant.is_default() || self.limits.is_some())
            && self.toolchains().any(|(_, tools)| tools.fingerprint == fingerprint)
    }

    pub fn announcement(&self) -> kiln_cluster::Offer {
        let hash = |bytes: Vec<u8>| Digest::of(&bytes).to_string();
        let toolset = hash(CompileOffer { families: self.families.clone(), limits: None }.encode_to_vec());
        let class = format!("{toolset:.16}-{:.8}", hash(self.limits.unwrap_or_default().encode_to_vec()));
        let queues =
            self.toolchains().map(|(_, tools)| tools.fingerprint.clone()).chain([class.clone()]).collect();
        kiln_cluster::Offer { class, payload: self.encode_to_vec().into(), queues }
    }
}

/// What the nodes with the same toolchains have in common, whatever their limits.
pub fn toolset_of(class: &str) -> &str {
    class.split_once('-').map_or(class, |(toolset, _)| toolset)
}
