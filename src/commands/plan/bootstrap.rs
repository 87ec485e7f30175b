//! What an administrator sets up once, in Snowflake and in AWS or Azure, for an environment.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::Value;

use crate::{
    domain::{Error, Ident, Result, Schema},
    engine::Scope,
    project::{Client, Location},
    storage::{
        azure::roles,
        s3::{self, policy},
    },
    target::snowflake::bootstrap::{self, Integration, Section, Storage, Tenant},
};

#[derive(Serialize)]
pub struct Bootstrap {
    pub sql: Vec<Section>,
    /// For what is in S3, if anything is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worker_policy: Option<Value>,
    #[serde(flatten)]
    pub snowflake_role: Option<AwsRole>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub azure_steps: Vec<String>,
}

/// What Snowflake assumes to read a stage in S3.
#[derive(Serialize)]
pub struct AwsRole {
    pub aws_role: String,
    pub snowflake_policy: Value,
    pub snowflake_trust_policy: Value,
}

pub fn bootstrap(scope: &Scope<'_>) -> Result<Bootstrap> {
    let environment = &scope.project.environment;
    let settings = environment.snowflake.as_ref().ok_or_else(|| {
        Error::config(format!("`{}` uses the embedded warehouse, which needs no set-up", environment.name))
            .with_remedy("choose an environment that has a `snowflake:` block, with --env")
    })?;
    let (stage, kms_key) = (environment.stage.location()?, environment.s3.kms_key());
    let (mut in_s3, mut in_azure) = (Vec::new(), Vec::new());
    for lake in [environment.ingest.location()?, stage.clone()] {
        match lake {
            Location::S3(url) => in_s3.push(url),
            Location::Azure(url) => in_azure.push(environment.azure.locate(&url)?),
            Location::Folder(_) => {}
        }
    }
    let mut azure_steps = roles::for_workers(&in_azure);
    let (storage, snowflake_role) = match stage {
        Location::Folder(_) => return Err(environment.stage_is_local()),
        Location::S3(url) => {
            let role = AwsRole {
                aws_role: format!("medalist-{}-snowflake", environment.name),
                snowflake_policy: policy::for_snowflake(&url, kms_key.as_deref()),
                snowflake_trust_policy: policy::snowflake_trust(),
            };
            let role_arn = format!("arn:aws:iam::<AWS_ACCOUNT_ID>:role/{}", role.aws_role);
            (Storage::S3 { url, role_arn }, Some(role))
        }
        Location::Azure(url) => {
            let url = environment.azure.locate(&url)?;
            azure_steps.extend(roles::for_snowflake(&url));
            let tenant_id = environment.azure.tenant().unwrap_or_else(|| "<AZURE_TENANT_ID>".to_owned());
            (Storage::Azure { url, tenant_id }, None)
        }
    };

    let name = Ident::exact(format!("MEDALIST_{}", environment.name.as_str().to_uppercase().replace('-', "_")));
    let tenants: Vec<Tenant<'_>> = scope.clients.iter().map(|client| tenant(scope, client)).collect();
    let lakes: Vec<&s3::Url> = in_s3.iter().collect();
    let sources: Vec<s3::Url> =
        scope.pipelines.iter().filter_map(|(_, pipeline)| pipeline.source.s3_folder()).collect();
    let uses_s3 = !lakes.is_empty() || !sources.is_empty();
    Ok(Bootstrap {
        sql: bootstrap::sections(settings, &settings.stage()?, &Integration { name, storage }, &tenants),
        worker_policy: uses_s3.then(|| policy::for_workers(&lakes, &sources, kms_key.as_deref())),
        snowflake_role,
        azure_steps,
    })
}

fn tenant<'a>(scope: &'a Scope<'_>, client: &'a Client) -> Tenant<'a> {
    let mut reads = BTreeSet::new();
    for node in &scope.graph().nodes {
        for table in &node.reads {
            // A model looks in its input's bookkeeping, and a truncating load in its readers'.
            if node.client == client.name {
                reads.extend([(&table.database, table.schema), (&table.database, Schema::Ops)]);
            } else if table.database == client.database && table.schema == Schema::Bronze {
                reads.insert((&node.table.database, Schema::Ops));
            }
        }
    }
    Tenant { database: &client.database, role: client.role.shown(), warehouse: client.warehouse.shown(), reads }
}
