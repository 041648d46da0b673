//! Everything that touches the disk, other processes or the network on behalf of a request.

pub mod blocking;
pub mod describe;
pub mod digests;
pub mod http;
pub mod memory_limit;
pub mod models;
pub mod observer;
pub mod originals;
pub mod recordings;
pub mod render;
pub mod stats;
pub mod store;
pub mod worker;

use std::sync::atomic::AtomicU64;

use anyhow::anyhow;

use self::{
    describe::Describer,
    digests::Digests,
    http::Client,
    models::{Discovery, Lessons},
    recordings::Recordings,
    render::Renderer,
    store::Store,
    worker::Pool,
};

/// The connections, caches and worker processes that all requests share. They live as long as the process.
pub struct Services {
    pub client: Client,
    pub store: Store,
    pub digests: Digests,
    pub lessons: Lessons,
    pub renderer: Renderer,
    pub discovery: Discovery,
    pub describer: Describer,
    pub recordings: Recordings,
    /// The number of requests on which pixgate's own code failed.
    pub panics: AtomicU64,
}

impl Services {
    pub fn new(client: Client, store: Store, pool: Pool) -> anyhow::Result<Self> {
        let renderer = Renderer::new(store.clone(), pool);
        let discovery = Discovery::new(client.clone(), store.clone());
        let describer = Describer::new(client.clone(), store.clone(), renderer.clone(), discovery.clone());
        Ok(Self {
            digests: Digests::new().map_err(|error| anyhow!("the system gives no random numbers: {error}"))?,
            lessons: Lessons::new(store.clone()),
            recordings: Recordings::new(client.clone(), store.clone(), renderer.pool()),
            client,
            store,
            renderer,
            discovery,
            describer,
            panics: AtomicU64::new(0),
        })
    }
}
