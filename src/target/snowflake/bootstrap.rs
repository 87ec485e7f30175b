//! The SQL that an administrator runs once for an environment. Every statement is safe to run again.

use std::collections::BTreeSet;

use super::{Settings, Stage, sign_in::identifier};
use crate::{
    domain::{Ident, Schema, sql},
    storage::{azure, s3},
};

/// What one client's sessions need.
pub struct Tenant<'a> {
    pub database: &'a Ident,
    /// Its own role and warehouse, if it does not use the environment's.
    pub role: Option<String>,
    pub warehouse: Option<String>,
    /// The schemas of other clients that its models read.
    pub reads: BTreeSet<(&'a Ident, Schema)>,
}

pub struct Integration {
    pub name: Ident,
    pub storage: Storage,
}

/// Where the stage is, and who Snowflake is there.
pub enum Storage {
    S3 { url: s3::Url, role_arn: String },
    Azure { url: azure::Url, tenant_id: String },
}

/// A comment, and the statements that it explains.
pub type Section = (String, Vec<String>);

pub fn sections(settings: &Settings, stage: &Stage, integration: &Integration, tenants: &[Tenant<'_>]) -> Vec<Section> {
    let named = |own: &Option<String>, shared: Option<String>, default: &str| {
        let name = own.clone().or(shared).unwrap_or_else(|| default.to_owned());
        // In quotes, whatever the user fills in would become case-sensitive.
        let is_placeholder =
            name.starts_with("${") && name.chars().all(|c| c.is_ascii_alphanumeric() || "${}_".contains(c));
        if is_placeholder { name } else { identifier(&name) }
    };
    let role = |tenant: &Tenant<'_>| named(&tenant.role, settings.role.shown(), "MEDALIST_LOADER");
    let warehouse = |tenant: &Tenant<'_>| named(&tenant.warehouse, settings.warehouse.shown(), "MEDALIST_WH");
    let user = named(&None, settings.user.shown(), "MEDALIST");
    let (url, provider, identity, purpose) = match &integration.storage {
        Storage::S3 { url, role_arn } => (
            url.join("").to_string(),
            "S3",
            format!("STORAGE_AWS_ROLE_ARN = {}", sql::literal(role_arn)),
            "How Snowflake reads the stage bucket. DESC shows the two values for the AWS role's trust policy.",
        ),
        Storage::Azure { url, tenant_id } => (
            url.join("").to_string(),
            "AZURE",
            format!("AZURE_TENANT_ID = {}", sql::literal(tenant_id)),
            "How Snowflake reads the stage container. DESC shows the two values for the steps in Azure, below.",
        ),
    };
    let (name, location) = (&integration.name, sql::literal(url));

    let mut sections = vec![(
        purpose.to_owned(),
        vec![
            format!(
                "CREATE STORAGE INTEGRATION IF NOT EXISTS {name}\n  TYPE = EXTERNAL_STAGE STORAGE_PROVIDER = '{provider}' ENABLED = TRUE\n  \
                 {identity}\n  STORAGE_ALLOWED_LOCATIONS = ({location})"
            ),
            format!("DESC INTEGRATION {name}"),
        ],
    )];

    let mut access = Vec::new();
    for tenant in tenants {
        let (role, warehouse) = (role(tenant), warehouse(tenant));
        access.extend([
            format!("CREATE ROLE IF NOT EXISTS {role}"),
            format!("CREATE WAREHOUSE IF NOT EXISTS {warehouse} WAREHOUSE_SIZE = XSMALL AUTO_SUSPEND = 60 INITIALLY_SUSPENDED = TRUE"),
            format!("CREATE USER IF NOT EXISTS {user} TYPE = SERVICE DEFAULT_ROLE = {role} DEFAULT_WAREHOUSE = {warehouse}"),
            format!("GRANT ROLE {role} TO USER {user}"),
            format!("GRANT USAGE ON WAREHOUSE {warehouse} TO ROLE {role}"),
            format!("GRANT USAGE ON INTEGRATION {name} TO ROLE {role}"),
        ]);
    }
    let give_key = format!("Who signs in. Afterwards: ALTER USER {user} SET RSA_PUBLIC_KEY = '<the public key>'");
    sections.push((give_key, access));

    for tenant in tenants {
        let (database, role) = (tenant.database, role(tenant));
        let grant = |rights: &str, object: String| format!("GRANT {rights} ON {object} TO ROLE {role}");
        let mut statements =
            vec![format!("CREATE DATABASE IF NOT EXISTS {database}"), grant("USAGE", format!("DATABASE {database}"))];
        for schema in Schema::ALL {
            let rights = if matches!(schema, Schema::Silver | Schema::Gold) {
                "CREATE TABLE, CREATE VIEW, CREATE DYNAMIC TABLE"
            } else {
                "CREATE TABLE"
            };
            let schema = format!("{database}.{}", schema.ident());
            statements.push(format!("CREATE SCHEMA IF NOT EXISTS {schema}"));
            statements.push(grant(&format!("USAGE, {rights}"), format!("SCHEMA {schema}")));
        }
        // The role owns what it creates. These are for bronze tables that migrations make under another role.
        let bronze = |which| format!("{which} TABLES IN SCHEMA {database}.{}", Schema::Bronze.ident());
        statements.extend(["ALL", "FUTURE"].map(|which| grant("SELECT, INSERT, DELETE, TRUNCATE", bronze(which))));

        let (stage_database, stage_schema) = stage.home(database);
        let (schema, stage) = (format!("{stage_database}.{stage_schema}"), stage.qualified(database));
        if stage_database != database || Schema::ALL.iter().all(|own| own.ident() != *stage_schema) {
            statements.extend([
                format!("CREATE DATABASE IF NOT EXISTS {stage_database}"),
                format!("CREATE SCHEMA IF NOT EXISTS {schema}"),
                grant("USAGE", format!("DATABASE {stage_database}")),
                grant("USAGE", format!("SCHEMA {schema}")),
            ]);
        }
        statements.push(format!("CREATE STAGE IF NOT EXISTS {stage} URL = {location} STORAGE_INTEGRATION = {name}"));
        statements.push(grant("USAGE", format!("STAGE {stage}")));
        sections.push((format!("The database {}.", database.as_str()), statements));
    }

    let mut sharing = Vec::new();
    for tenant in tenants {
        let role = role(tenant);
        let is_own =
            |database: &Ident| tenants.iter().any(|other| other.database == database && other.role == tenant.role);
        for (database, schema) in tenant.reads.iter().filter(|(database, _)| !is_own(database)) {
            let schema = format!("{database}.{}", schema.ident());
            sharing.push(format!("GRANT USAGE ON DATABASE {database} TO ROLE {role}"));
            sharing.push(format!("GRANT USAGE ON SCHEMA {schema} TO ROLE {role}"));
            let objects = ["ALL TABLES", "FUTURE TABLES", "ALL VIEWS", "FUTURE VIEWS"];
            sharing
                .extend(objects.map(|objects| format!("GRANT SELECT ON {objects} IN SCHEMA {schema} TO ROLE {role}")));
        }
    }
    sections.push(("What models read from other clients.".to_owned(), sharing));

    let mut seen = BTreeSet::new();
    sections.iter_mut().for_each(|(_, statements)| statements.retain(|statement| seen.insert(statement.clone())));
    sections.retain(|(_, statements)| !statements.is_empty());
    sections
}
