//! The chunks of uploaded modules, kept so that a client which sends a module again need only send what has changed.

use bytes::Bytes;
use kiln_proto::{CHUNK_BYTES, Digest, Hasher, Key};
use kiln_store::{Body, Entry, EntryId, Principal, Reach, Rule, Space, Store, bulk};
use std::sync::Arc;

/// An entry has an empty record, and the chunk as its one blob.
pub const CHUNKS: Space = Space::new("chunk", Rule::Transient);

/// One caller's chunks. Whatever goes wrong with one, it is only missing.
#[derive(Clone)]
pub struct Chunks {
    pub store: Arc<Store>,
    pub owner: Principal,
}

impl Chunks {
    /// The token's name is in the key. Else a caller could test guesses at another's source, and have a worker quote a
    /// chunk of which it knows only the digest.
    fn id(&self, digest: Digest) -> EntryId {
        let key = Hasher::default().field("chunk").field(&self.owner.name).field(digest.as_bytes()).digest();
        EntryId::new(&self.owner.tenant, CHUNKS, Key::from_bytes(*key.as_bytes()))
    }

    /// Which of them are kept. That counts as a use, so that the rest of their module does not push them out.
    pub async fn find(self, digests: Vec<Digest>) -> Vec<bool> {
        // Without its catalog, the store has none.
        let _ = self.store.local.load().await;
        bulk(move || digests.into_iter().map(|digest| self.store.local.touch(&self.id(digest))).collect())
            .await
    }

    pub async fn get(&self, digest: Digest) -> Option<Bytes> {
        let entry = self.store.get(&self.id(digest), Reach::Local).await?;
        entry.blobs.first().filter(|blob| blob.digest == digest)?.in_memory().cloned()
    }

    /// Keeps the chunk that starts at `offset` in its module, and says whether it has. Of a module that would not fit
    /// the store's room for chunks, only the start is kept, which its end would otherwise push out.
    pub async fn keep(&self, chunk: Bytes, offset: u64) -> bool {
        // Entries take a little more than their bytes.
        let room = self.store.local.transient_room(&self.owner.tenant) / 4 * 3;
        if chunk.len() > CHUNK_BYTES || offset + chunk.len() as u64 > room {
            return false;
        }
        let body = Body::from_bytes(chunk);
        self.store.put(&self.id(body.digest), Entry::new(Bytes::new(), vec![body]), &self.owner).await.is_ok()
    }
}
