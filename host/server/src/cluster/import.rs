//! Moving a stopped server's state into a cluster.
//!
//! It only adds. A tenant that the cluster has too must hold nothing there that differs, as is so after
//! an import that was cut short. The state becomes a mirror at the end, in one step.

use std::collections::{BTreeSet, HashMap};
use std::time::SystemTime;

use warpbox_cluster::{ErrorKind, Link, Store};
use warpbox_runtime::{Code, Result};

use super::at_start;
use crate::api::{Digest, Name};
use crate::config::{Config, Mode};
use crate::error::Failure;
use crate::state::{self, NOBODY, Record, State, Subject};
use crate::tenant::{Stored, Tenant};

/// How often it starts over because the cluster changed under it.
const ATTEMPTS: usize = 100;
const CONFLICTS_SHOWN: usize = 10;

/// What was added.
#[derive(Default)]
pub struct Imported {
    pub tenants: usize,
    pub functions: usize,
    pub keys: usize,
    pub files: usize,
}

struct Import {
    state: State,
    store: Store,
    cluster: String,
    /// What each of the state's tenants owns, by its id there.
    ours: HashMap<i64, Vec<(Subject, Record)>>,
    theirs: HashMap<Subject, Option<Record>>,
    revision: u64,
    /// By the tenant's id in the cluster.
    uploaded: HashMap<(i64, Digest), Stored>,
    added: Imported,
}

type Step<T> = warpbox_cluster::Result<T>;

/// None if the state mirrors this cluster already.
pub async fn import(config: Config) -> Result<Option<Imported>> {
    let Mode::Tenants { state: path, operator_key_file } = &config.mode else {
        return Err(Code::InvalidArgument.because("a lone app has no state to import"));
    };
    if !State::is_at(path) {
        return Err(
            Code::NotFound.because(format!("there is no state in {path:?}; give the server's `--config`"))
        );
    }
    let state = State::open(path, operator_key_file, config.limits.tenant)?;
    let link = Link::open(&config.cluster.unwrap_or_default().nats()?, false).await.map_err(at_start)?;
    let store = Store::new(link.clone(), config.limits.cluster_timeout);
    let cluster = store.found().await.map_err(at_start)?;
    if state.mirror().is_some_and(|mirror| mirror.cluster == cluster) {
        return Ok(None);
    }
    let failed = |failure: Failure| Code::Other.because(failure.cause());
    let mut ours = HashMap::<_, Vec<_>>::new();
    for (subject, record) in state.export().map_err(failed)? {
        subject
            .owner()
            .into_iter()
            .for_each(|owner| ours.entry(owner).or_default().push((subject.clone(), record.clone())));
    }
    let (theirs, uploaded, added) = Default::default();
    let mut import = Import { state, store, cluster, ours, theirs, revision: 0, uploaded, added };
    for attempt in 1.. {
        let read = || import.store.read_after(&import.cluster, import.revision);
        let (entries, revision) =
            link.persist(config.limits.cluster_timeout, read).await.map_err(at_start)?;
        import.theirs.extend(state::changes(&entries, 0).map_err(|why| Code::Unsupported.because(why))?);
        import.revision = revision;
        import.check()?;
        match import.add_all().await {
            Ok(()) => break,
            Err(error) if error.kind == ErrorKind::Overtaken && attempt < ATTEMPTS => {}
            Err(error) => {
                return Err(
                    Code::Other.because(format!("the import stopped: {error}. Run it again to go on"))
                );
            }
        }
    }
    import.finish().map(Some).map_err(failed)
}

/// The same subject, of another tenant.
fn moved(subject: &Subject, owner: i64) -> Subject {
    match subject.clone() {
        Subject::Key(_, hash) => Subject::Key(owner, hash),
        Subject::Function(_, name) => Subject::Function(owner, name),
        Subject::Blob(_, hash) => Subject::Blob(owner, hash),
        tenant @ Subject::Tenant(_) => tenant,
    }
}

fn describe(subject: &Subject) -> String {
    match subject {
        Subject::Key(_, hash) => format!("the key {}", &hash.to_string()[..16]),
        Subject::Function(_, name) => format!("the function `{name}`"),
        other => other.to_string(),
    }
}

impl Import {
    fn their_id(&self, name: &Name) -> Option<i64> {
        match self.theirs.get(&Subject::Tenant(name.clone()))? {
            Some(Record::Tenant { id, .. }) => Some(*id),
            _ => None,
        }
    }

    /// What a tenant owns, as it would be in the cluster.
    fn owned(&self, ours: i64, theirs: i64) -> Vec<(Subject, Record)> {
        self.ours
            .get(&ours)
            .into_iter()
            .flatten()
            .map(|(subject, record)| (moved(subject, theirs), record.clone()))
            .collect()
    }

    fn check(&self) -> Result<()> {
        let (mut conflicts, mut names) = (BTreeSet::new(), HashMap::new());
        let mut ours: HashMap<_, _> = self.owned(NOBODY, NOBODY).into_iter().collect();
        for tenant in self.state.tenants() {
            let Some(id) = self.their_id(&tenant.name) else { continue };
            ours.extend(self.owned(tenant.id, id));
            let record = Record::Tenant { id, settings: tenant.terms().settings.clone() };
            if self.theirs.get(&Subject::Tenant(tenant.name.clone())) != Some(&Some(record)) {
                conflicts.insert(format!("`{}` has other settings there", tenant.name));
            }
            names.insert(id, tenant.name.clone());
        }
        for (subject, record) in
            self.theirs.iter().filter(|(subject, _)| !matches!(subject, Subject::Blob(..)))
        {
            let name = subject.owner().and_then(|owner| names.get(&owner));
            let how = match (ours.get(subject), record) {
                (Some(ours), Some(theirs)) if ours != theirs => "differs there",
                (Some(_), None) => "has been removed there",
                (None, Some(_)) if name.is_some() => "is there and not here",
                _ => continue,
            };
            let owner = name.map(|name| format!(" of `{name}`")).unwrap_or_default();
            conflicts.insert(format!("{}{owner} {how}", describe(subject)));
        }
        if conflicts.is_empty() {
            return Ok(());
        }
        let lines: String =
            conflicts.iter().take(CONFLICTS_SHOWN).map(|line| format!("\n  {line}")).collect();
        Err(Code::InvalidArgument.because(format!(
            "the cluster differs from this state, so nothing of it was changed. Remove the tenant, or the key, \
             on one side, and run this again. Of {} differences:{lines}",
            conflicts.len()
        )))
    }

    async fn add_all(&mut self) -> Step<()> {
        for tenant in self.state.tenants() {
            let id = self.their_id(&tenant.name).unwrap_or(state::tenant_id(self.revision));
            let record = Record::Tenant { id, settings: tenant.terms().settings.clone() };
            self.add(Subject::Tenant(tenant.name.clone()), record).await?;
            for (subject, record) in self.owned(tenant.id, id) {
                if let Record::Function { versions, .. } = &record {
                    for digest in versions.iter().flat_map(|version| version.deployment.blobs()) {
                        self.add_blob(&tenant, id, digest).await?;
                    }
                }
                self.add(subject, record).await?;
            }
        }
        for (subject, record) in self.owned(NOBODY, NOBODY) {
            self.add(subject, record).await?;
        }
        Ok(())
    }

    fn has(&self, subject: &Subject) -> bool {
        self.theirs.get(subject).is_some_and(Option::is_some)
    }

    async fn add_blob(&mut self, tenant: &Tenant, id: i64, digest: Digest) -> Step<()> {
        if self.has(&Subject::Blob(id, digest)) {
            return Ok(());
        }
        let stored = match self.uploaded.get(&(id, digest)) {
            Some(stored) => stored.clone(),
            None => {
                let (path, mut hasher) = (self.state.blob(tenant, digest).path, blake3::Hasher::new());
                let read = std::fs::File::open(&path).and_then(|file| hasher.update_reader(file).map(drop));
                if read.is_err() || hasher.finalize() != digest.0 {
                    let message = format!(
                        "{path:?} is missing or damaged; put it back, or remove the version that uses it"
                    );
                    return Err(ErrorKind::Other.because(message));
                }
                let file = self.store.upload(&format!("blobs/{id}/{digest}"), &path).await?;
                Stored { size: hasher.count(), file, uploaded: SystemTime::now() }
            }
        };
        self.uploaded.insert((id, digest), stored.clone());
        self.add(Subject::Blob(id, digest), Record::Blob(stored)).await?;
        self.uploaded.remove(&(id, digest));
        Ok(())
    }

    async fn add(&mut self, subject: Subject, record: Record) -> Step<()> {
        if self.has(&subject) {
            return Ok(());
        }
        let value =
            serde_json::to_vec(&record).map_err(|error| ErrorKind::Other.because(error.to_string()))?;
        self.revision = self.store.write(self.revision, &subject.to_string(), Some(value.into())).await?;
        *match subject {
            Subject::Tenant(_) => &mut self.added.tenants,
            Subject::Key(..) => &mut self.added.keys,
            Subject::Function(..) => &mut self.added.functions,
            Subject::Blob(..) => &mut self.added.files,
        } += 1;
        self.theirs.insert(subject, Some(record));
        Ok(())
    }

    fn finish(self) -> crate::error::Outcome<Imported> {
        for tenant in self.state.tenants() {
            self.their_id(&tenant.name).map(|id| self.state.link_blobs(&tenant, id)).transpose()?;
        }
        let mut changes: Vec<_> = self.theirs.into_iter().collect();
        changes.sort_by_key(|(subject, _)| subject.owner().is_some());
        self.state.adopt(&self.cluster, &changes, self.revision)?;
        Ok(self.added)
    }
}
