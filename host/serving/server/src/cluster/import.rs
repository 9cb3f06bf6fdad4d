//! Moving a stopped server's state into a cluster.
//!
//! It only adds. A tenant that the cluster has too must hold nothing there that differs, as is so after
//! an import that was cut short. The state becomes a mirror at the end, in one step.
//!
//! Secrets are bound to their tenant's id, which changes, so they are sealed anew, with the cluster's key.

use std::collections::{BTreeSet, HashMap};
use std::time::SystemTime;

use warpbox_cluster::{ErrorKind, Link, Position, Store};
use warpbox_runtime::{Code, Result};

use super::{at_start, failed_at_start};
use crate::api::{Digest, Name};
use crate::config::{Config, Mode};
use crate::state::{self, Binding, Change, NOBODY, Record, State, Subject};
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
    position: Position,
    /// The id of the key that seals the cluster's secrets, or that is to.
    key: Option<String>,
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
    let mut ours = HashMap::<_, Vec<_>>::new();
    for (subject, record) in state.export().map_err(failed_at_start)? {
        if let Some(owner) = subject.owner() {
            ours.entry(owner).or_default().push((subject, record));
        }
    }
    let mut import = Import {
        state,
        store,
        cluster,
        ours,
        theirs: HashMap::new(),
        position: Position::default(),
        key: None,
        uploaded: HashMap::new(),
        added: Imported::default(),
    };
    for attempt in 1.. {
        let read = || import.store.read_after(&import.cluster, &import.position);
        let changes = link.persist(config.limits.cluster_timeout, read).await.map_err(at_start)?;
        if changes.is_whole {
            import.theirs.clear();
        }
        for change in state::changes(&changes.entries, 0).map_err(|why| Code::Unsupported.because(why))? {
            import.theirs.insert(change.subject, change.record);
        }
        import.position = changes.position;
        import.find_key().await?;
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
    import.finish().map(Some).map_err(failed_at_start)
}

/// The same subject, of another tenant.
fn moved(subject: &Subject, owner: i64) -> Subject {
    match subject.clone() {
        Subject::Key(_, hash) => Subject::Key(owner, hash),
        Subject::Function(_, name) => Subject::Function(owner, name),
        Subject::Blob(_, hash) => Subject::Blob(owner, hash),
        unowned @ (Subject::Tenant(_) | Subject::Sealing) => unowned,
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

    fn has_secrets(&self) -> bool {
        self.ours.values().flatten().any(|(_, record)| match record {
            Record::Function { versions, .. } => {
                versions.iter().any(|version| !version.deployment.secrets.names().is_empty())
            }
            _ => false,
        })
    }

    /// Settles which key seals the secrets that are added: the cluster's, or if it has none, this server's.
    async fn find_key(&mut self) -> Result<()> {
        if !self.has_secrets() {
            return Ok(());
        }
        let path = self.state.key_file();
        if let Some(Some(Record::Sealing { key })) = self.theirs.get(&Subject::Sealing) {
            if !self.state.held_keys().contains(key) {
                return Err(Code::InvalidArgument.because(format!(
                    "the cluster seals secrets with the key {key}, which {path:?} lacks, so nothing was changed. Add \
                     the line of a node's `secrets.key` to that file, keep any that it has, and run this again"
                )));
            }
            self.key = Some(key.clone());
            return Ok(());
        }
        if !self.store.charter().await.map_err(at_start)?.is_current() {
            return Err(Code::Unsupported.because(
                "the cluster has format 1, which cannot hold sealed secrets; upgrade all its nodes, and run this again",
            ));
        }
        let own = self.state.chosen_key().map_err(failed_at_start)?;
        if own.is_none() {
            self.state.make_key().map_err(failed_at_start)?;
        }
        let held = self.state.held_keys();
        self.key = own.filter(|id| held.contains(id)).or_else(|| held.first().cloned());
        Ok(())
    }

    /// What a tenant owns, as it would be in the cluster.
    fn owned(&self, ours: i64, theirs: i64) -> Step<Vec<(Subject, Record)>> {
        let mut owned = self.ours.get(&ours).cloned().unwrap_or_default();
        for (subject, record) in &mut owned {
            if let Subject::Function(_, function) = &*subject
                && let Record::Function { versions, .. } = record
            {
                for version in versions {
                    let binding = Binding { tenant: ours, function, version: version.number };
                    let values = self.state.open_secrets(binding, &version.deployment.secrets).ok_or_else(|| {
                        ErrorKind::Invalid.because(format!(
                            "{:?} does not open the secrets of version {} of `{function}`; put their key back, or \
                             remove that version",
                            self.state.key_file(),
                            version.number
                        ))
                    })?;
                    let sealed =
                        self.state.seal(self.key.as_deref(), Binding { tenant: theirs, ..binding }, &values);
                    version.deployment.secrets =
                        sealed.map_err(|failure| ErrorKind::Other.because(failure.cause()))?;
                }
            }
            *subject = moved(subject, theirs);
        }
        Ok(owned)
    }

    fn check(&self) -> Result<()> {
        let mut conflicts = BTreeSet::new();
        let mut names = HashMap::new();
        let mut ours: HashMap<_, _> = self.owned(NOBODY, NOBODY).map_err(at_start)?.into_iter().collect();
        for tenant in self.state.tenants() {
            let their_id = self.their_id(&tenant.name);
            // This also finds, before anything is added, secrets that cannot be opened.
            let owned = self.owned(tenant.id, their_id.unwrap_or(tenant.id)).map_err(at_start)?;
            let Some(id) = their_id else { continue };
            ours.extend(owned);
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
        if let Some(key) = self.key.clone() {
            self.add(Subject::Sealing, Record::Sealing { key }).await?;
        }
        for tenant in self.state.tenants() {
            let id = self.their_id(&tenant.name).map_or_else(state::new_tenant_id, Ok);
            let id = id.map_err(|error| ErrorKind::Other.because(error.to_string()))?;
            let record = Record::Tenant { id, settings: tenant.terms().settings.clone() };
            self.add(Subject::Tenant(tenant.name.clone()), record).await?;
            for (subject, record) in self.owned(tenant.id, id)? {
                if let Record::Function { versions, .. } = &record {
                    for digest in versions.iter().flat_map(|version| version.deployment.blobs()) {
                        self.add_blob(&tenant, id, digest).await?;
                    }
                }
                self.add(subject, record).await?;
            }
        }
        for (subject, record) in self.owned(NOBODY, NOBODY)? {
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
                let path = self.state.blob(tenant, digest).path;
                let mut hasher = blake3::Hasher::new();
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
        self.position = self.store.write(&self.position, &subject.to_string(), Some(value.into())).await?;
        match subject {
            Subject::Tenant(_) => self.added.tenants += 1,
            Subject::Key(..) => self.added.keys += 1,
            Subject::Function(..) => self.added.functions += 1,
            Subject::Blob(..) => self.added.files += 1,
            Subject::Sealing => {}
        }
        self.theirs.insert(subject, Some(record));
        Ok(())
    }

    fn finish(self) -> crate::error::Outcome<Imported> {
        for tenant in self.state.tenants() {
            if let Some(id) = self.their_id(&tenant.name) {
                self.state.link_blobs(&tenant, id)?;
            }
        }
        let mut changes: Vec<_> =
            self.theirs.into_iter().map(|(subject, record)| Change { subject, record }).collect();
        changes.sort_by_key(|change| change.subject.owner().is_some());
        self.state.adopt(&self.cluster, &changes, &self.position)?;
        Ok(self.added)
    }
}
