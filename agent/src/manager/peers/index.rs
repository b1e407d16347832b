//! Finds an object by an address that the API server cannot select on, from a list of all that is kept for a while.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use kube::api::ListParams;
use kube::{Api, Resource, ResourceExt as _};
use serde::de::DeserializeOwned;
use tokio::sync::Mutex;
use tracelet_core::apiserver::{Failure, timed};

const OBJECTS_IN_PAGE: u32 = 250;
const PAGES: usize = 80;

/// An object's namespace and name, by address.
type Names = BTreeMap<IpAddr, (String, String)>;

#[derive(Default)]
pub struct AddressIndex(Mutex<Option<(Names, Instant)>>);

impl AddressIndex {
    /// Lists the objects again if the last list is older than `life`.
    pub async fn find<K: Resource + Clone + Debug + DeserializeOwned>(
        &self,
        address: IpAddr,
        api: Api<K>,
        life: Duration,
        addresses_of: impl Fn(&K) -> Option<Vec<String>>,
    ) -> Result<Option<(String, String)>, Failure> {
        let mut index = self.0.lock().await;
        if index.as_ref().is_none_or(|(_, made)| made.elapsed() > life) {
            let (mut names, mut params) = (Names::new(), ListParams::default().limit(OBJECTS_IN_PAGE));
            for _ in 0..PAGES {
                let page = timed(api.list(&params)).await?;
                for object in &page.items {
                    let name = (object.namespace().unwrap_or_default(), object.name_any());
                    let addresses = addresses_of(object).into_iter().flatten();
                    names.extend(addresses.filter_map(|address| Some((address.parse().ok()?, name.clone()))));
                }
                params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
                if params.continue_token.is_none() {
                    break;
                }
            }
            *index = Some((names, Instant::now()));
        }
        Ok(index.as_ref().and_then(|(names, _)| names.get(&address).cloned()))
    }
}
