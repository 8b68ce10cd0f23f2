//! The folders and servers that files are sought in, and the cache of what servers gave.

use crate::keys::Key;
use anyhow::{Context, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

const MICROSOFT: &str = "https://msdl.microsoft.com/download/symbols";
const MAX_FILE_BYTES: u64 = 8 << 30;

pub struct Stores {
    folders: Vec<PathBuf>,
    /// One that fails is asked no more.
    servers: Vec<String>,
    cache: PathBuf,
    agent: ureq::Agent,
    /// Why each that failed did.
    pub failures: Vec<String>,
}

impl Stores {
    /// If none is named, those of `DEBUGINFOD_URLS` and `_NT_SYMBOL_PATH` serve.
    pub fn new(named: &[String], cache: Option<PathBuf>) -> anyhow::Result<Self> {
        let (mut folders, mut servers) = (Vec::new(), Vec::new());
        for place in if named.is_empty() { from_variables() } else { named.to_vec() } {
            match place.trim() {
                "microsoft" => servers.push(MICROSOFT.to_owned()),
                url if url.starts_with("http://") || url.starts_with("https://") => {
                    servers.push(url.trim_end_matches('/').to_owned())
                }
                folder => {
                    ensure!(
                        named.is_empty() || Path::new(folder).is_dir(),
                        "`--server {folder}` is no folder; give one, or an address that starts with https://, or `microsoft`"
                    );
                    folders.push(folder.into());
                }
            }
        }
        let config = ureq::Agent::config_builder()
            .timeout_connect(Some(Duration::from_secs(15)))
            // A debuginfod server may have to unpack an archive first.
            .timeout_recv_response(Some(Duration::from_secs(120)))
            .timeout_recv_body(Some(Duration::from_secs(3600)))
            .http_status_as_error(false)
            .user_agent(concat!("flarewalk/", env!("CARGO_PKG_VERSION")))
            .tls_config(flarewalk_sinks::push::tls(None, None)?);
        let cache = cache
            .or_else(default_cache)
            .context("there is no home folder for the cache; give `--cache FOLDER`")?;
        Ok(Self { folders, servers, cache, agent: config.build().into(), failures: Vec::new() })
    }

    pub fn is_empty(&self) -> bool {
        self.folders.is_empty() && self.servers.is_empty() && self.failures.is_empty()
    }

    /// The first file under a key that `open` takes.
    pub(crate) fn find<T>(
        &mut self,
        key: &Key,
        name: &str,
        open: impl Fn(&Path) -> Option<T>,
    ) -> Option<T> {
        let cached = self.cache.join(&key.ssqp);
        let paths = self
            .folders
            .iter()
            .flat_map(|it| key.in_folder.iter().chain([&key.ssqp]).map(|path| it.join(path)));
        if let found @ Some(_) = paths.chain([cached.clone()]).find_map(|path| open(&path)) {
            return found;
        }
        for server in self.servers.clone() {
            for path in key.url_paths() {
                match self.download(&format!("{server}/{path}"), name, &cached) {
                    Ok(false) => {}
                    Ok(true) => match open(&cached) {
                        None => drop(fs::remove_file(&cached)),
                        found => return found,
                    },
                    Err(error) => {
                        // The address may hold a password.
                        let shown = server.rsplit_once('@').map_or(&*server, |(_, host)| host);
                        self.failures.push(format!("cannot get {name} from {shown}: {error:#}"));
                        self.servers.retain(|other| *other != server);
                        break;
                    }
                }
            }
        }
        None
    }

    /// Returns whether the server has the file.
    fn download(&self, url: &str, name: &str, target: &Path) -> anyhow::Result<bool> {
        let mut response = self.agent.get(url).call()?;
        match response.status().as_u16() {
            200 => {}
            // Servers answer a path of the other protocol in all these ways.
            400 | 403 | 404 | 406 | 410 => return Ok(false),
            // And debuginfod in this one.
            503 if response
                .body_mut()
                .read_to_string()
                .is_ok_and(|it| it.contains("webapi error")) =>
            {
                return Ok(false);
            }
            _ => bail!("it answered {}", response.status()),
        }
        let folder = target.parent().unwrap_or(&self.cache);
        let keeping = || format!("cannot write to the cache in {}", self.cache.display());
        let mut file = fs::create_dir_all(folder)
            .and_then(|()| tempfile::NamedTempFile::new_in(folder))
            .with_context(keeping)?;
        let style =
            ProgressStyle::with_template("flarewalk: {msg} {bar:30} {bytes} of {total_bytes}")?;
        let bar =
            response.body().content_length().map_or_else(ProgressBar::no_length, ProgressBar::new);
        let bar = bar.with_style(style).with_message(name.escape_debug().to_string());
        let copied = io::copy(
            &mut bar.wrap_read(response.into_body().into_reader().take(MAX_FILE_BYTES)),
            &mut file,
        );
        bar.finish_and_clear();
        copied?;
        file.persist(target).with_context(keeping)?;
        Ok(true)
    }
}

/// `_NT_SYMBOL_PATH` has folders and chains such as `srv*C:\cache*https://host`, between semicolons.
fn from_variables() -> Vec<String> {
    let [urls, path] =
        ["DEBUGINFOD_URLS", "_NT_SYMBOL_PATH"].map(|name| env::var(name).unwrap_or_default());
    let is_word = |part: &str| {
        ["", "srv", "symsrv", "symsrv.dll", "cache"].contains(&&*part.trim().to_lowercase())
    };
    let places = urls
        .split_whitespace()
        .filter(|it| it.contains("://"))
        .chain(path.split([';', '*']).filter(|it| !is_word(it)));
    places.map(str::to_owned).collect()
}

fn default_cache() -> Option<PathBuf> {
    let named = env::var_os(if cfg!(windows) { "LOCALAPPDATA" } else { "XDG_CACHE_HOME" });
    let base = named
        .map(PathBuf::from)
        .filter(|it| it.is_absolute())
        .or_else(|| Some(env::home_dir()?.join(".cache")));
    Some(base?.join("flarewalk").join("symbols"))
}
