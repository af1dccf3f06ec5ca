//! Requests to one bucket, for callers that block.

use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, sync_channel};
use std::sync::{Arc, Mutex, PoisonError};

use bokashi_policy::{Code, Problem};
use object_store::ClientConfigKey;
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use tokio::runtime::{self, Handle};

use super::failure::Failure;
use super::reader::Blocks;
use super::settings::{Settings, no_credentials, retries};

pub(super) struct Client {
    store: AmazonS3,
    builder: AmazonS3Builder,
    /// It runs on a thread of its own, so that requests go on while rows are masked.
    runtime: Handle,
    pub host: String,
    pub blocks: Arc<Blocks>,
}

/// A request that is under way.
pub(super) struct Pending<T>(Receiver<object_store::Result<T>>);

impl<T> Pending<T> {
    pub fn wait(self) -> Result<T, Failure> {
        // The library panics on a setting that no header can hold.
        self.0.recv().map_err(|_| Failure::Unsendable)?.map_err(Failure::from)
    }
}

/// The library's message would quote the value.
fn build(builder: AmazonS3Builder) -> Result<AmazonS3, Problem> {
    builder.build().map_err(|_| {
        Code::InvalidPlace.error("an AWS_ variable has a value that cannot be used").help("correct or unset it")
    })
}

fn start_runtime() -> std::io::Result<Handle> {
    let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    std::thread::Builder::new().spawn(move || runtime.block_on(std::future::pending::<()>())).map(|_| handle)
}

impl Client {
    /// There is one for each bucket, so that all of a job's readers share its connections and its memory.
    pub fn of(bucket: &str) -> Result<Arc<Client>, Problem> {
        static CLIENTS: Mutex<BTreeMap<String, Arc<Client>>> = Mutex::new(BTreeMap::new());
        let mut clients = CLIENTS.lock().unwrap_or_else(PoisonError::into_inner);
        let client = clients.get(bucket).cloned().map_or_else(|| Client::connect(bucket).map(Arc::new), Ok)?;
        clients.insert(bucket.into(), client.clone());
        Ok(client)
    }

    fn connect(bucket: &str) -> Result<Client, Problem> {
        let Settings { mut builder, host, has_role } = Settings::from_environment(bucket)?;
        if has_role {
            // Where no service hands out credentials, the usual retries would only delay the error.
            let credentials = build(builder.clone().with_retry(retries(2)))?.credentials().clone();
            builder = builder.with_credentials(credentials);
        }
        let runtime =
            start_runtime().map_err(|cause| Code::Internal.error(format!("cannot start a thread: {cause}")))?;
        let client = Client { store: build(builder.clone())?, builder, runtime, host, blocks: Arc::default() };
        let signed_in = client.ask(|store| async move { store.credentials().get_credential().await });
        signed_in.map(|_| client).map_err(|_| no_credentials("no key is set, and this machine was given no role"))
    }

    /// For requests in which the store itself copies or joins gigabytes.
    pub fn patient(&self) -> Result<Client, Problem> {
        let builder = self.builder.clone().with_config(AmazonS3ConfigKey::Client(ClientConfigKey::Timeout), "30min");
        let (runtime, host, blocks) = (self.runtime.clone(), self.host.clone(), self.blocks.clone());
        Ok(Client { store: build(builder.clone())?, builder, runtime, host, blocks })
    }

    pub fn start<T: Send + 'static, F>(&self, request: impl FnOnce(AmazonS3) -> F) -> Pending<T>
    where
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        let ((sender, receiver), request) = (sync_channel(1), request(self.store.clone()));
        self.runtime.spawn(async move { drop(sender.send(request.await)) });
        Pending(receiver)
    }

    pub fn ask<T: Send + 'static, F>(&self, request: impl FnOnce(AmazonS3) -> F) -> Result<T, Failure>
    where
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        self.start(request).wait()
    }
}
